apiVersion: v2
name: extender-gateway
description: One scheduler extender in front of many, with GPU share and RDMA built in
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is generally available from 1.30.
kubeVersion: ">=1.30.0-0"

# yaml-language-server: $schema=../config.schema.json
# GPU share and RDMA for stock Volcano, which commits through admission of the Binding.
# This suits an API server on the same machine. In a cluster, the Helm chart sets `admission` for you.
listen: 127.0.0.1:8888
admission:
  listen: 127.0.0.1:9443
  url: https://127.0.0.1:9443
  # Any other scheduler would bind a device pod with no devices, so such pods are refused.
  schedulerNames: [volcano]
extenders:
  - urlPrefix: hosted://gpu-share
  - urlPrefix: hosted://rdma

# The cluster that `demo` runs on.
kind: Node
metadata:
  name: a100-1
  labels: {node.koordinator.sh/gpu-model: A100}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110"}
---
kind: Device
metadata:
  name: a100-1
spec:
  devices:
    - {type: gpu, id: GPU-a100-1-0, minor: 0, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: &a100-1-card {koordinator.sh/gpu-core: 100, koordinator.sh/gpu-memory: 80Gi, koordinator.sh/gpu-memory-ratio: 100}}
    - {type: gpu, id: GPU-a100-1-1, minor: 1, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-2, minor: 2, health: true, topology: {nodeID: 0, pcieID: "1"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-3, minor: 3, health: true, topology: {nodeID: 0, pcieID: "1"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-4, minor: 4, health: true, topology: {nodeID: 1, pcieID: "2"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-5, minor: 5, health: true, topology: {nodeID: 1, pcieID: "2"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-6, minor: 6, health: true, topology: {nodeID: 1, pcieID: "3"}, resources: *a100-1-card}
    - {type: gpu, id: GPU-a100-1-7, minor: 7, health: true, topology: {nodeID: 1, pcieID: "3"}, resources: *a100-1-card}
    - {type: rdma, id: "0000:1f:00.0", minor: 0, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: {koordinator.sh/rdma: 100}}
    - {type: rdma, id: "0000:2f:00.0", minor: 1, health: true, topology: {nodeID: 0, pcieID: "1"}, resources: {koordinator.sh/rdma: 100}}
    - {type: rdma, id: "0000:3f:00.0", minor: 2, health: true, topology: {nodeID: 1, pcieID: "2"}, resources: {koordinator.sh/rdma: 100}}
    - {type: rdma, id: "0000:4f:00.0", minor: 3, health: true, topology: {nodeID: 1, pcieID: "3"}, resources: {koordinator.sh/rdma: 100}}
---
kind: Node
metadata:
  name: l4-1
  labels: {node.koordinator.sh/gpu-model: L4}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110"}
---
kind: Device
metadata:
  name: l4-1
spec:
  devices:
    - {type: gpu, id: GPU-l4-1-0, minor: 0, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: &l4-1-card {koordinator.sh/gpu-core: 100, koordinator.sh/gpu-memory: 24Gi, koordinator.sh/gpu-memory-ratio: 100}}
    - {type: gpu, id: GPU-l4-1-1, minor: 1, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: *l4-1-card}
---
kind: Node
metadata:
  name: l4-2
  labels: {node.koordinator.sh/gpu-model: L4}
status:
  allocatable: {cpu: "96", memory: 768Gi, pods: "110"}
---
kind: Device
metadata:
  name: l4-2
spec:
  devices:
    - {type: gpu, id: GPU-l4-2-0, minor: 0, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: &l4-2-card {koordinator.sh/gpu-core: 100, koordinator.sh/gpu-memory: 24Gi, koordinator.sh/gpu-memory-ratio: 100}}
    - {type: gpu, id: GPU-l4-2-1, minor: 1, health: true, topology: {nodeID: 0, pcieID: "0"}, resources: *l4-2-card}

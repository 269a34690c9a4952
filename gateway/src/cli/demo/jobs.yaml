# The pods that `demo` schedules, in this order.
kind: Pod
metadata:
  name: train-0
  annotations:
    scheduling.koordinator.sh/device-joint-allocate: '{"deviceTypes":["gpu","rdma"],"requiredScope":"SamePCIe"}'
spec:
  schedulerName: volcano
  containers:
    - resources:
        limits: {koordinator.sh/gpu: 200, koordinator.sh/rdma: 100}
---
kind: Pod
metadata:
  name: train-1
  annotations:
    scheduling.koordinator.sh/device-joint-allocate: '{"deviceTypes":["gpu","rdma"],"requiredScope":"SamePCIe"}'
spec:
  schedulerName: volcano
  containers:
    - resources:
        limits: {koordinator.sh/gpu: 200, koordinator.sh/rdma: 100}
---
kind: Pod
metadata:
  name: finetune
spec:
  schedulerName: default-scheduler
  containers:
    - resources:
        limits: {nvidia.com/gpu: 2}
---
kind: Pod
metadata:
  name: notebook
spec:
  schedulerName: default-scheduler
  containers:
    - resources:
        limits: {koordinator.sh/gpu: 30}
---
kind: Pod
metadata:
  name: embedder
spec:
  schedulerName: default-scheduler
  containers:
    - resources:
        limits: {koordinator.sh/gpu-memory: 6Gi}
---
kind: Pod
metadata:
  name: serving
spec:
  schedulerName: volcano
  containers:
    - resources:
        limits: {koordinator.sh/gpu.shared: 2, koordinator.sh/gpu-memory-ratio: 100}
---
kind: Pod
metadata:
  name: pretrain
spec:
  schedulerName: volcano
  containers:
    - resources:
        limits: {nvidia.com/gpu: 8}

# yaml-language-server: $schema=../config.schema.json
# GPU share and RDMA for kube-scheduler alone. It has a bind verb, so `admission` is optional.
# Without it, nothing checks a pod's request at creation or guards the allocation annotations.
listen: 127.0.0.1:8888
nomination:
  enabled: false
extenders:
  - urlPrefix: hosted://gpu-share
    strategy: MostAllocated
  - urlPrefix: hosted://rdma

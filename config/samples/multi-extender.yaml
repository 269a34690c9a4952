# yaml-language-server: $schema=../config.schema.json
# Both hosted extenders and remotes of both dialects. Each is called only for pods that request its resources.
admission:
  url: https://127.0.0.1:9443
extenders:
  - urlPrefix: hosted://gpu-share
    weight: 2
  - urlPrefix: hosted://rdma
  - urlPrefix: http://mlu-extender.kube-system.svc:12345
    managedResources: [cambricon.com/mlu-mem]
    predicateVerb: predicate
    prioritizeVerb: prioritize
    bindTaskVerb: bindTask
    supportMultiMachine: true
    httpTimeout: 100ms
  - urlPrefix: http://fpga-extender.kube-system.svc:8080/scheduler
    protocol: kube
    managedResources: [example.com/fpga]
    filterVerb: filter
    bindVerb: bind
    nodeCacheCapable: true

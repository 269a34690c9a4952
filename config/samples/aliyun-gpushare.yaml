# yaml-language-server: $schema=../config.schema.json
# Aliyun's gpushare extender behind the gateway, at the Service that its own manifest creates.
# Its bind chooses a card, annotates the pod and creates the Binding.
admission:
  url: https://127.0.0.1:9443
extenders:
  - urlPrefix: http://gpushare-schd-extender.kube-system.svc:12345/gpushare-scheduler
    protocol: kube
    managedResources: [aliyun.com/gpu-mem]
    filterVerb: filter
    bindVerb: bind
    nodeCacheCapable: true

# A KubeSchedulerConfiguration. The gateway loads it as it is, although kube-scheduler would refuse two binders.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
extenders:
  - urlPrefix: http://gpushare-schd-extender.kube-system.svc:12345/gpushare-scheduler
    filterVerb: filter
    bindVerb: bind
    enableHTTPS: false
    nodeCacheCapable: true
    managedResources:
      - name: aliyun.com/gpu-mem
  - urlPrefix: http://fpga-extender.kube-system.svc:8080/scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    weight: 3
    httpTimeout: 2s
    managedResources:
      - name: example.com/fpga
        ignoredByScheduler: true

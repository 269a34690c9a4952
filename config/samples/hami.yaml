# yaml-language-server: $schema=../config.schema.json
# HAMi 2.10 behind the gateway, as its chart installs it under the release name `hami` in kube-system.
# hosted://gpu-share is left out because it would allocate nvidia.com/gpu a second time.
# Volcano needs each requested name in node allocatable, and HAMi's device plugin lists only nvidia.com/gpu.
admission:
  url: https://127.0.0.1:9443
extenders:
  - urlPrefix: https://hami-scheduler.kube-system.svc
    protocol: kube
    filterVerb: filter
    bindVerb: bind
    # Given whole nodes instead of names, HAMi only simulates.
    nodeCacheCapable: true
    # Its filter picks one node and reserves devices there, so it is called only at commit.
    filterReserves: true
    # A commit must end within the scheduler's own timeout, so HAMi's usual 30s is too long.
    httpTimeout: 4s
    tlsConfig:
      # The chart's certificate is self-signed. To verify it, mount its CA and set caFile instead.
      insecure: true
    managedResources:
      - {name: nvidia.com/gpu, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
      - {name: nvidia.com/priority, ignoredByScheduler: true}

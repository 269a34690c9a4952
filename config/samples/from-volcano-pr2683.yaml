# A Volcano scheduler config with PR 2683's list of extenders. The gateway loads it as it is.
actions: "enqueue, allocate, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
  - plugins:
      - name: predicates
      - name: extender
        arguments:
          extender:
            - extender.urlPrefix: http://mlu-extender.kube-system.svc:12345
              extender.httpTimeout: 100ms
              extender.predicateVerb: predicate
              extender.bindTaskVerb: bindTask
              extender.supportMultiMachine: "true"
              extender.managedResources:
                - cambricon.com/mlu-mem
            - extender.urlPrefix: http://fpga-extender.kube-system.svc:8080
              extender.predicateVerb: predicate
              extender.prioritizeVerb: prioritize
              extender.ignorable: true
              extender.managedResources:
                - example.com/fpga
      - name: nodeorder

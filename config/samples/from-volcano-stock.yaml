# A stock Volcano scheduler config with its one extender, in its ConfigMap. The gateway loads it as it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: volcano-scheduler-configmap
  namespace: volcano-system
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
      - plugins:
          - name: gang
          - name: predicates
          - name: extender
            arguments:
              extender.urlPrefix: http://fpga-extender.kube-system.svc:8080
              extender.httpTimeout: 200ms
              extender.predicateVerb: predicate
              extender.prioritizeVerb: prioritize
              extender.ignorable: true
              extender.managedResources:
                - example.com/fpga

# Device and Reservation, for clusters without Koordinator. Where Koordinator is installed, keep its own.
# Only the fields that the gateway reads are typed; all others are kept as written.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: devices.scheduling.koordinator.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: scheduling.koordinator.sh
  scope: Cluster
  names: {kind: Device, listKind: DeviceList, plural: devices, singular: device}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The cards and NICs of the node with the same name.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                devices:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type: {type: string, description: "The gateway allocates gpu, rdma and fpga."}
                      id: {type: string, description: "A card's UUID or a NIC's bus address."}
                      minor: {type: integer, format: int32, description: "Its number among the node's devices of this type."}
                      health: {type: boolean, default: false, description: "Only a healthy device gets new pods."}
                      labels:
                        type: object
                        additionalProperties: {type: string}
                      resources:
                        description: Its capacity, as quantities by resource name.
                        type: object
                        additionalProperties: {x-kubernetes-int-or-string: true}
                      topology:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          socketID: {type: integer, format: int32}
                          nodeID: {type: integer, format: int32, description: "The NUMA node."}
                          pcieID: {type: string, description: "The PCIe switch."}
                          busID: {type: string}
                      vfGroups:
                        description: A NIC's virtual functions, grouped by their labels.
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            labels:
                              type: object
                              additionalProperties: {type: string}
                            vfs:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  minor: {type: integer, format: int32}
                                  busID: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.scheduling.koordinator.sh
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: scheduling.koordinator.sh
  scope: Cluster
  names: {kind: Reservation, listKind: ReservationList, plural: reservations, singular: reservation}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Node, type: string, jsonPath: .status.nodeName}
        - {name: TTL, type: string, jsonPath: .spec.ttl}
        - {name: Expires, type: string, jsonPath: .spec.expires}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Devices held on one node for pods that are yet to come.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [template, owners]
              properties:
                template:
                  description: A pod template, whose requests say what to hold.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                owners:
                  description: A pod that matches any entry, by object, controller or labelSelector, may use it.
                  type: array
                  minItems: 1
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                ttl: {type: string, default: 24h, description: "How long it lasts from its creation; 0s is for ever."}
                expires: {type: string, format: date-time, description: "When it ends. This overrides ttl."}
                allocateOnce: {type: boolean, default: true, description: "Its first owner uses it up."}
                allocatePolicy: {type: string, enum: [Aligned, Restricted]}
                unschedulable: {type: boolean, description: "No new pod may use it."}
                preAllocationPolicy:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    mode: {type: string, default: Default}
                    enableMultiple: {type: boolean, default: false}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                phase: {type: string, default: Pending}
                nodeName: {type: string}

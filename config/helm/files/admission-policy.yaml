# The chart and the gateway both apply this, replacing the names and the user (a CEL string).
# Defaults are spelled out because server-side apply would otherwise see the two as conflicting.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: __NAME__
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status], scope: Namespaced}
  matchConditions:
    - name: not-the-gateway
      expression: |-
        request.userInfo.username != __GATEWAY_USER__
    # The API server converts the pod once for all match conditions, and three times more for the validations.
    - name: touches-a-guarded-annotation
      expression: >-
        (oldObject != null || object.spec.?nodeName.orValue('') != '')
        && ['scheduling.koordinator.sh/device-allocated',
        'scheduling.koordinator.sh/reservation-allocated',
        'extender-gateway.io/managed'].exists(key, oldObject == null
        ? object.metadata.?annotations[?key].hasValue()
        : object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  variables:
    - name: allocations
      expression: >-
        ['scheduling.koordinator.sh/device-allocated', 'scheduling.koordinator.sh/reservation-allocated']
    - name: marker
      expression: >-
        'extender-gateway.io/managed'
  validations:
    - expression: >-
        oldObject == null || variables.allocations.all(key,
        object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      reason: Forbidden
      message: >-
        only extender-gateway may add, change or remove the annotations
        scheduling.koordinator.sh/device-allocated and scheduling.koordinator.sh/reservation-allocated
    - expression: >-
        oldObject == null || !oldObject.metadata.?annotations[?variables.marker].hasValue()
        || object.metadata.?annotations[?variables.marker] == oldObject.metadata.?annotations[?variables.marker]
      reason: Forbidden
      message: only extender-gateway may change or remove the annotation extender-gateway.io/managed
    - expression: >-
        oldObject != null || object.spec.?nodeName.orValue('') == ''
        || !variables.allocations.exists(key, object.metadata.?annotations[?key].hasValue())
      reason: Forbidden
      message: >-
        a pod created with spec.nodeName may not carry scheduling.koordinator.sh/device-allocated or
        scheduling.koordinator.sh/reservation-allocated; remove the annotation and let a scheduler place the pod
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: __NAME__
spec:
  policyName: __NAME__
  validationActions: [Deny]
---
# This one holds even while the webhooks are missing or narrowed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: __GATE_NAME__
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods], scope: Namespaced}
  matchConditions:
    - name: not-the-gateway
      expression: |-
        request.userInfo.username != __GATEWAY_USER__
    - name: is-marked
      expression: >-
        object.metadata.?annotations[?'extender-gateway.io/managed'].hasValue()
    - name: may-be-refused
      expression: >-
        oldObject == null
        ? object.metadata.?resourceVersion.orValue('') == ''
        : dyn(oldObject).spec.?schedulingGates.hasValue()
  validations:
    - expression: >-
        oldObject != null || object.metadata.?resourceVersion.orValue('') != ''
        || dyn(object).target.?fieldPath.orValue('') == 'extender-gateway'
      reason: Forbidden
      message: this Binding has skipped extender-gateway's webhook, so the pod would get no device allocation
    - expression: >-
        oldObject == null || dyn(oldObject).spec.?schedulingGates.orValue([]).all(gate,
        gate.name != 'extender-gateway.io/unknown-scheduler'
        || dyn(object).spec.?schedulingGates.orValue([]).exists(kept, kept.name == gate.name))
      reason: Forbidden
      message: only extender-gateway may remove the scheduling gate extender-gateway.io/unknown-scheduler
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: __GATE_NAME__
spec:
  policyName: __GATE_NAME__
  validationActions: [Deny]

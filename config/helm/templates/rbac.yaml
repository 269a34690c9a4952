{{- $name := include "gateway.name" . }}
{{- $admission := include "gateway.admissionName" . }}
{{- $webhooks := printf "%s-webhooks" $admission -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods, pods/status, nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [devices]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch]
  # These say where a pod may run, so that its nomination is one that Volcano can take.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes, namespaces]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
---
# It owns the webhook configurations, so they go at the moment when a replica loses the right to bring them back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $webhooks | quote }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $admission | quote }}]
    # Some clusters ask for `delete` of whoever sets an owner.
    verbs: [get, create, update, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [{{ $admission | quote }}, {{ printf "%s-gate" $admission | quote }}]
    verbs: [patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $webhooks | quote }}]
    verbs: [get]
{{- range list $name $webhooks }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote . }}
  labels:
    {{- include "gateway.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "gateway.leaseName" . | quote }}]
    verbs: [get, update, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}

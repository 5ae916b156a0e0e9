{{- if .Values.checkBeforeUpgrade }}
{{- /* What a failed check leaves stays until the next upgrade, so that its log can be read. */}}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ConfigMap
{{ include "attestgate.metadata" (dict "root" . "suffix" "-check" "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) }}
data: {{- include "attestgate.files" . | trim | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
{{ include "attestgate.metadata" (dict "root" . "suffix" "-check" "annotations" $hook) }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      {{- /* Not the gateway's labels, or its Services would take this pod. A mesh's sidecar would never end. */}}
      labels:
        app.kubernetes.io/name: attestgate-check
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
        sidecar.istio.io/inject: "false"
      annotations: {linkerd.io/inject: disabled}
    spec:
      restartPolicy: Never
      {{- include "attestgate.pod" (dict "root" . "configMap" (printf "%s-check" (include "attestgate.name" .))) | nindent 6 }}
      containers:
        - name: check
          args: [check, --policy, /etc/attestgate/policy.yaml]
          {{- include "attestgate.container" . | nindent 10 }}
{{- end }}

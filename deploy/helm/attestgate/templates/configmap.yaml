apiVersion: v1
kind: ConfigMap
{{ include "attestgate.metadata" (dict "root" .) }}
data: {{- include "attestgate.files" . | trim | nindent 2 }}

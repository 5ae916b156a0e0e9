{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "attestgate.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.grafanaDashboard.labels) }}
data:
  attestgate.json: {{ .Files.Get "files/dashboard.json" | mustFromJson | toJson | quote }}
{{- end }}

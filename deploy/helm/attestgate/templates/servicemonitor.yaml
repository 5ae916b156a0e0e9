{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "attestgate.metadata" (dict "root" $ "labels" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "attestgate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ .interval }}
      authorization:
        credentials:
          name: {{ .tokenSecret.name | default (first $.Values.existingSecrets) | required "serviceMonitor: set tokenSecret.name" | quote }}
          key: {{ quote .tokenSecret.key }}
{{- end }}
{{- end }}

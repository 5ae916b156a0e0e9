{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not .hosts }}{{ fail "ingress: list your API's names under ingress.hosts" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "attestgate.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "attestgate.name" $ }}
                port: {number: {{ $.Values.service.port }}}
    {{- end }}
{{- end }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $decisionPorts := include "attestgate.decisionPorts" $ | fromJsonArray }}
{{- if and $decisionPorts (not .decisionsFrom) }}{{ fail "networkPolicy: list your proxy under decisionsFrom, or it cannot reach `forward_auth`" }}{{ end }}
{{- if and $.Values.serviceMonitor.enabled (not .adminFrom) }}{{ fail "networkPolicy: list Prometheus under adminFrom, or it cannot scrape" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "attestgate.metadata" (dict "root" $) }}
spec:
  podSelector:
    matchLabels: {{- include "attestgate.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      {{- with .from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with .adminFrom }}
    - ports: [{port: 9901}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- if $decisionPorts }}
    - ports:
        {{- range $decisionPorts }}
        - port: {{ . }}
        {{- end }}
      from: {{- toYaml .decisionsFrom | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}

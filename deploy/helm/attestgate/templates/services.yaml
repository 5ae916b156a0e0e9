{{- $policy := include "attestgate.policy" . | fromYaml -}}
apiVersion: v1
kind: Service
{{ include "attestgate.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  {{- with .Values.service }}
  type: {{ .type }}
  {{- if ne .type "ClusterIP" }}
  externalTrafficPolicy: {{ .externalTrafficPolicy }}
  {{- end }}
  {{- if and .loadBalancerClass (eq .type "LoadBalancer") }}
  loadBalancerClass: {{ quote .loadBalancerClass }}
  {{- end }}
  ports:
    - {name: {{ if $policy.tls }}https{{ else }}http{{ end }}, port: {{ .port }}, targetPort: http}
  {{- end }}
  selector: {{- include "attestgate.selector" . | nindent 4 }}
---
{{- /* The other ports have Services of their own, so that no load balancer exposes them. */}}
apiVersion: v1
kind: Service
{{ include "attestgate.metadata" (dict "root" . "suffix" "-admin" "labels" (dict "app.kubernetes.io/component" "admin")) }}
spec:
  type: ClusterIP
  ports:
    - {name: admin, port: 9901, targetPort: admin}
  selector: {{- include "attestgate.selector" . | nindent 4 }}
{{- with include "attestgate.decisionPorts" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
{{ include "attestgate.metadata" (dict "root" $ "suffix" "-decisions") }}
spec:
  type: ClusterIP
  ports:
    {{- range . }}
    - {name: http-{{ . }}, port: {{ . }}, targetPort: decisions-{{ . }}}
    {{- end }}
  selector: {{- include "attestgate.selector" $ | nindent 4 }}
{{- end }}

{{/* Short enough that "-decisions" still fits in a Service's name. */}}
{{- define "attestgate.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-attestgate" .Release.Name) (contains "attestgate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "attestgate.selector" -}}
app.kubernetes.io/name: attestgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes `root`, and optionally a `suffix` for the name, `labels` and `annotations`. */}}
{{- define "attestgate.metadata" -}}
{{- $usual := include "attestgate.selector" .root | fromYaml -}}
{{- $_ := set $usual "app.kubernetes.io/version" .root.Chart.AppVersion -}}
{{- $_ := set $usual "app.kubernetes.io/managed-by" .root.Release.Service -}}
metadata:
  name: {{ include "attestgate.name" .root }}{{ .suffix | default "" }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge $usual (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* What the gateway's container and the check's have in common. */}}
{{- define "attestgate.container" -}}
{{- with .Values.image -}}
image: {{ printf "%s%s" .repository (ternary (printf "@%s" .digest) (printf ":%s" (.tag | default $.Chart.AppVersion)) (ne .digest "")) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- with .Values.env }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - {name: policy, mountPath: /etc/attestgate, readOnly: true}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

{{/* What their pods have in common. Takes `root` and the name of the `configMap`. */}}
{{- define "attestgate.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumes:
  {{- /* One volume, so that the kubelet swaps in the policy and its secrets together. */}}
  - name: policy
    projected:
      defaultMode: 288  # 0440
      sources:
        - configMap: {name: {{ .configMap }}}
        {{- range $values.existingSecrets }}
        - secret: {name: {{ quote . }}}
        {{- end }}
  {{- with $values.extraVolumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

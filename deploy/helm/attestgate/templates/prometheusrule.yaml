{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- /* Each metric is narrowed to this release, so that staging and production can share a Prometheus. */}}
{{- $own := dict "namespace" $.Release.Namespace "service" (printf "%s-admin" (include "attestgate.name" $)) }}
{{- $matchers := printf "namespace=%q, service=%q" $own.namespace $own.service }}
{{- $groups := ($.Files.Get "files/alerts.yml" | fromYaml).groups }}
{{- if not $groups }}{{ fail "files/alerts.yml has no rules; it must be a link to deploy/prometheus/alerts.yml, or a copy" }}{{ end }}
{{- $unknown := .disabled }}
{{- range $group := $groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $unknown = without $unknown $rule.alert }}
{{- if not (has $rule.alert $settings.disabled) }}
{{- $narrowed := regexReplaceAll "attestgate_\\w+" $rule.expr (printf "${0}{%s}" $matchers) }}
{{- $_ := set $rule "expr" (replace "}{" ", " $narrowed) }}
{{- $_ := set $rule "labels" (merge (dict) $settings.alertLabels $own ($rule.labels | default dict)) }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $rules }}
{{- end }}
{{- if $unknown }}{{ fail (printf "prometheusRule.disabled: there is no alert %s" (join ", " $unknown)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "attestgate.metadata" (dict "root" $ "labels" .labels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- if .Values.serviceAccount.create }}
{{- $object := include "attestgate.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) | fromYaml }}
{{- with .Values.serviceAccount.name }}{{ $_ := set $object.metadata "name" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
{{ toYaml $object }}
automountServiceAccountToken: false
{{- end }}

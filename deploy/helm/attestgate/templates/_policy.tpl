{{/*
A policy's text, followed by the keys that must agree with the pod. The text is parsed only to be checked: writing it
out again would lose its line numbers, hide repeated keys, and turn a version such as 17.10 into 17.1.
Takes `root` and the `name` of the value.
*/}}
{{- define "attestgate.completed" -}}
{{- $values := .root.Values -}}
{{- $text := get $values .name -}}
{{- $given := fromYaml $text -}}
{{- if $given.Error }}{{ fail (printf "%s is not a policy's text (pass a file with --set-file %s=FILE): %s" .name .name $given.Error) }}{{ end -}}
{{- if hasKey $given "listen" }}{{ fail (printf "%s: delete `listen`; the chart sets it, and service.port is the port that clients see" .name) }}{{ end -}}
{{- if hasKey $given "drain" }}{{ fail (printf "%s: delete `drain`, and use the chart's `drain` values, which also set the pod's grace period" .name) }}{{ end -}}

{{- $added := list "" "# Set by the Helm chart." (printf "listen: \"%s:8080\"" $values.bindAddress) -}}
{{- $added = append $added (printf "drain: {delay: %ds, timeout: %ds}" (int $values.drain.delaySeconds) (int $values.drain.timeoutSeconds)) -}}
{{- if not (hasKey $given "admin") -}}
{{- $accounts := "" -}}
{{- if $values.serviceMonitor.enabled -}}
{{- $digest := required "serviceMonitor: Prometheus needs a viewer's token; run `attestgate account prometheus`, put the token in the Secret as metrics-token, and set tokenSha256" $values.serviceMonitor.tokenSha256 -}}
{{- $accounts = printf ", accounts: [{name: prometheus, role: viewer, sha256: %q}]" $digest -}}
{{- end -}}
{{- $added = append $added (printf "admin: {listen: \"%s:9901\", token: \"${file:admin-token}\"%s}" $values.bindAddress $accounts) -}}
{{- end -}}
{{- if not (hasKey $given "session") }}{{ $added = append $added "session: {keys: [session.pem]}" }}{{ end -}}

{{- $whole := printf "%s%s\n" $text (join "\n" $added) -}}
{{- if not (fromYaml $whole).listen }}{{ fail (printf "%s: the chart cannot append to it; write one YAML document whose keys begin at the left margin" .name) }}{{ end -}}
{{- $whole -}}
{{- end -}}

{{/* The live policy, once it is known to work in a pod. */}}
{{- define "attestgate.policy" -}}
{{- $text := include "attestgate.completed" (dict "root" . "name" "policy") -}}
{{- $policy := fromYaml $text -}}
{{- $store := $policy.store | default "sqlite:" -}}
{{- if kindIs "map" $store }}{{ $store = $store.url }}{{ end -}}
{{- if hasPrefix "sqlite:" (toString $store) }}{{ fail "policy: set `store` to a Redis URL; pods cannot share SQLite, which is the default" }}{{ end -}}
{{- $admin := $policy.admin -}}
{{- if kindIs "map" $admin }}{{ $admin = $admin.listen }}{{ end -}}
{{- if ne (toString $admin) (printf "%s:9901" .Values.bindAddress) -}}
{{- fail (printf "policy: the probes need `admin` to listen on %s:9901; write that, or delete `admin` and the chart sets it" .Values.bindAddress) -}}
{{- end -}}
{{- if not (and (kindIs "map" $policy.session) (hasKey $policy.session "keys")) }}{{ fail "policy: add `keys: [session.pem]` to `session`" }}{{ end -}}
{{- $text -}}
{{- end -}}

{{/* The ports of the policy's `forward_auth`, as a JSON list. */}}
{{- define "attestgate.decisionPorts" -}}
{{- $listeners := (include "attestgate.policy" . | fromYaml).forward_auth | default list -}}
{{- if not (kindIs "slice" $listeners) }}{{ $listeners = list $listeners }}{{ end -}}
{{- $ports := list -}}
{{- range $listeners -}}
{{- $listen := toString (get (ternary . dict (kindIs "map" .)) "listen") -}}
{{- $port := trimPrefix (printf "%s:" $.Values.bindAddress) $listen -}}
{{- if or (not (regexMatch "^[0-9]+$" $port)) (lt (int $port) 1024) (has (int $port) (concat $ports (list 8080 9901))) -}}
{{- fail (printf "policy: each `forward_auth` must listen on %s and a port of its own above 1023, such as 8081; one has %q" $.Values.bindAddress $listen) -}}
{{- end -}}
{{- $ports = append $ports (int $port) -}}
{{- end -}}
{{- toJson $ports -}}
{{- end -}}

{{/* The policy's directory, but for the secrets. */}}
{{- define "attestgate.files" -}}
{{- $files := dict "policy.yaml" (include "attestgate.policy" .) -}}
{{- if .Values.candidate -}}
{{- $_ := set $files "candidate.yaml" (include "attestgate.completed" (dict "root" . "name" "candidate")) -}}
{{- end -}}
{{- toYaml $files -}}
{{- range $name, $text := .Values.files -}}
{{- if hasKey $files $name }}{{ fail (printf "files: %s is the chart's own; use another name" $name) }}{{ end }}
{{- /* Quoted, since a block at the end of the document would gain or lose line breaks. */}}
{{ quote $name }}: {{ quote $text }}
{{- end -}}
{{- end -}}

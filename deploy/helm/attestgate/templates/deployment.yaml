{{- $policy := include "attestgate.policy" . | fromYaml -}}
{{- $selector := include "attestgate.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
{{ include "attestgate.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* Running pods reload every other key, and keep their connections and caches. */}}
        checksum/restart-settings: {{ pick $policy "listen" "workers" "store" "forward_auth" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- with .Values.serviceAccount }}
      serviceAccountName: {{ .name | default (ternary (include "attestgate.name" $) "default" .create) | quote }}
      {{- end }}
      {{- /* The gateway's own delay takes the place of a preStop sleep. */}}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      {{- include "attestgate.pod" (dict "root" . "configMap" (include "attestgate.name" .)) | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: attestgate
          args:
            - serve
            - --watch
            - --policy
            - /etc/attestgate/policy.yaml
            {{- if .Values.candidate }}
            - --candidate
            - /etc/attestgate/candidate.yaml
            {{- end }}
          {{- include "attestgate.container" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9901}
            {{- range include "attestgate.decisionPorts" . | fromJsonArray }}
            - {name: decisions-{{ . }}, containerPort: {{ . }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          {{- /* Patient, because restarting a pod that is only busy adds to the others' load. */}}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6

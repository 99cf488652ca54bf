{{- range .Files.Get "files/workload.yaml" | fromYamlArray }}
  {{- $_ := set .metadata "namespace" $.Release.Namespace }}
  {{- if eq .kind "Deployment" }}
    {{- $_ := set .spec "replicas" $.Values.replicas }}
    {{- $pod := .spec.template.spec }}
    {{- range list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- $_ := unset $pod . }}
      {{- if get $.Values . }}
        {{- $_ := set $pod . (get $.Values .) }}
      {{- end }}
    {{- end }}
    {{- if not (and (kindIs "string" $.Values.image) $.Values.image) }}
      {{- fail "name the operator's image, as in --set image=registry.example/windlass:0.1.0" }}
    {{- end }}
    {{- $container := first $pod.containers }}
    {{- $flags := list }}
    {{- range $container.args }}
      {{- $flags = append $flags (hasPrefix "--controllers=" . | ternary (print "--controllers=" (include "windlass.controllers" $)) .) }}
    {{- end }}
    {{- with include "windlass.namespaces" $ }}
      {{- $flags = append $flags (print "--namespaces=" .) }}
    {{- end }}
    {{- $_ := set $container "args" $flags }}
    {{- $_ := set $container "image" $.Values.image }}
    {{- $_ := set $container "resources" ($.Values.resources | default dict) }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}

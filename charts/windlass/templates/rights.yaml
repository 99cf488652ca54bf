{{- /* One role in each place, with the rules of all chosen controllers. */ -}}
{{- $namespaces := include "windlass.namespaces" . | splitList "," | compact }}
{{- $file := empty $namespaces | ternary "files/%s-rights.yaml" "files/%s-confined-rights.yaml" }}
{{- $places := dict "each-namespace" $namespaces "windlass-system" (list .Release.Namespace) }}
{{- $objects := dict }}
{{- range include "windlass.controllers" . | splitList "," }}
  {{- range $source := $.Files.Get (printf $file .) | fromYamlArray }}
    {{- $given := $source.metadata.namespace | default "" }}
    {{- range $namespace := get $places $given | default (list $given) }}
      {{- $object := deepCopy $source }}
      {{- if $namespace }}
        {{- $_ := set $object.metadata "namespace" $namespace }}
      {{- end }}
      {{- range $object.subjects }}
        {{- $_ := set . "namespace" $.Release.Namespace }}
      {{- end }}
      {{- $key := list $object.kind $namespace $object.metadata.name | join "/" }}
      {{- if and (hasKey $objects $key) (hasKey $object "rules") }}
        {{- $_ := set $object "rules" (concat (get $objects $key).rules $object.rules | uniq) }}
      {{- end }}
      {{- $_ := set $objects $key $object }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $objects }}
---
{{ toYaml . }}
{{- end }}

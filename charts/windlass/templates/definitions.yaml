{{- /*
The CRDs are templates so that an upgrade changes them. Helm never deletes them, since that would delete
users' data, nor the policies that guard them.
*/ -}}
{{- range include "windlass.controllers" . | splitList "," }}
  {{- range $.Files.Get (printf "files/%s-definitions.yaml" .) | fromYamlArray }}
    {{- $_ := set .metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") (.metadata.annotations | default dict)) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}

{{/* The value `controllers`, checked, and with commas between them. */}}
{{- define "windlass.controllers" -}}
  {{- if not (and (kindIs "slice" .Values.controllers) .Values.controllers) -}}
    {{- fail "controllers must be a list of at least one, such as {pools,steps}" -}}
  {{- end -}}
  {{- range .Values.controllers -}}
    {{- if not ($.Files.Get (printf "files/%v-definitions.yaml" .)) -}}
      {{- fail (printf "there is no controller %q; `helm show values` lists them" (toString .)) -}}
    {{- end -}}
  {{- end -}}
  {{- .Values.controllers | uniq | join "," -}}
{{- end -}}

{{/* The value `namespaces`, likewise. */}}
{{- define "windlass.namespaces" -}}
  {{- $names := .Values.namespaces | default list -}}
  {{- if not (kindIs "slice" $names) -}}
    {{- fail "namespaces must be a list, such as {shop,ci}" -}}
  {{- end -}}
  {{- range toStrings $names -}}
    {{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" .) -}}
      {{- fail (printf "%q in namespaces is not the name of a namespace" .) -}}
    {{- end -}}
  {{- end -}}
  {{- toStrings $names | uniq | sortAlpha | join "," -}}
{{- end -}}

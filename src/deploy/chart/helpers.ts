/**
 * The chart's named templates, which its user's own templates may include too.
 *
 * `app` is the chart's name, which an alias changes. `name` leaves room for the Services' suffixes,
 * and like theirs it begins with a letter. Under an alias it ends in a hash if it has to be cut, so
 * that two aliases never share it.
 */
export function helpers(operator: string): string {
  return `{{- define "${operator}.app" -}}
{{- .Values.nameOverride | default .Chart.Name | lower | replace "_" "-" -}}
{{- end -}}

{{- define "${operator}.name" -}}
{{- $app := include "${operator}.app" . -}}
{{- $isRenamed := ne $app "${operator}" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if or $isRenamed (not (contains $app $name)) }}{{ $name = print $name "-" $app }}{{ end -}}
{{- if and $isRenamed (gt (len $name) 54) }}{{ $name = print (trunc 45 $name) "-" (sha256sum $name | trunc 8) }}{{ end -}}
{{- regexReplaceAll "^([0-9])" (.Values.fullnameOverride | default $name) "x\${1}" | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "${operator}.serviceAccountName" -}}
{{- if eq (toString .Values.serviceAccount.create) "false" -}}
{{- required "serviceAccount.create is off, so set serviceAccount.name to an existing one" .Values.serviceAccount.name -}}
{{- else -}}
{{- .Values.serviceAccount.name | default (include "${operator}.name" .) -}}
{{- end -}}
{{- end -}}

{{- define "${operator}.image" -}}
{{- $tag := .Values.image.tag | default "" -}}
{{- $tag = kindIs "string" $tag | ternary $tag (int64 $tag | toString) -}}
{{- $repository := .Values.image.repository -}}
{{- with (.Values.global).imageRegistry }}{{ $repository = print (trimSuffix "/" .) "/" (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "") }}{{ end -}}
{{ $repository }}{{ if hasPrefix "sha256:" $tag }}@{{ else if $tag }}:{{ end }}{{ $tag }}
{{- end -}}

{{- define "${operator}.ownLabels" -}}
{{- range $key, $value := merge (dict) (default dict .Values.commonLabels) (default dict (.Values.global).commonLabels) }}{{ $key }}={{ $value }},{{ end -}}
app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/managed-by={{ .Release.Service }}
{{- end -}}
`;
}

/** What each of the chart's templates begins with. */
export function variables(operator: string): string {
  return Object.entries({ name: "name", app: "app", account: "serviceAccountName" })
    .map(([variable, helper]) => `{{- $${variable} := include "${operator}.${helper}" . }}\n`)
    .join("");
}

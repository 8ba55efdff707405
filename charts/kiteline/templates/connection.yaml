{{- if .Values.connection.spec }}
apiVersion: kiteline.dev/v1alpha1
kind: ClusterBuildConnection
metadata:
  name: {{ .Values.connection.name | quote }}
  labels:
    {{- include "kiteline.labels" . | nindent 4 }}
  annotations:
    # Or a rollback to the revision that has it only as a hook would delete it. A post-rollback hook would make it
    # anew, but only after it was gone.
    helm.sh/resource-policy: keep
    {{- if and .Values.crds.install (not (.Capabilities.APIVersions.Has "kiteline.dev/v1alpha1/ClusterBuildConnection")) }}
    # Helm cannot install an object together with its CRD, so the first time this is a hook. It carries the release's
    # marks, and the next upgrade adopts it as an ordinary object.
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ .Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ .Release.Namespace | quote }}
    {{- end }}
spec:
  {{- toYaml .Values.connection.spec | nindent 2 }}
{{- end }}

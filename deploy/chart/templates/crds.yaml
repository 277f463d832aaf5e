{{- include "stowage.crds" (list . "files/crds/*.yaml" dict) }}

version: "2"

run:
  build-tags: [ceph, compat, e2e, vm]

formatters:
  enable: [gofmt]

linters:
  # errcheck, govet (the checks of go vet), ineffassign, staticcheck and unused
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - godox
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        mount:
          files: ["${base-path}/mount/**"]
          deny:
            - {pkg: stowage.dev/stowage/agent, desc: "imports run agent -> volume -> mount"}
            - {pkg: stowage.dev/stowage/volume, desc: "imports run agent -> volume -> mount"}
            - {pkg: k8s.io/api/, desc: mount knows no Kubernetes objects}
            - {pkg: k8s.io/client-go, desc: mount knows no Kubernetes objects}
        volume:
          files: ["${base-path}/volume/**"]
          deny:
            - {pkg: stowage.dev/stowage/agent, desc: "imports run agent -> volume -> mount"}
        backends:
          files: ["${base-path}/volume/**", "!${base-path}/volume/volumetest/**", "!$test"]
          deny:
            - {pkg: stowage.dev/stowage/volume/directory, desc: only the agent's wiring names a backend}
            - {pkg: stowage.dev/stowage/volume/image, desc: only the agent's wiring names a backend}
            - {pkg: stowage.dev/stowage/volume/subvolume, desc: only the agent's wiring names a backend}
        product:
          files: ["!$test", "!${base-path}/deploy/**", "!${base-path}/fakes/**", "!${base-path}/volume/volumetest/**", "!${base-path}/volume/internal/{podtest,podgroups,postgres}/**", "!${base-path}/agent/controller/internal/scene/**"]
          deny:
            - {pkg: stowage.dev/stowage/deploy, desc: the product does not depend on its tests}
            - {pkg: stowage.dev/stowage/fakes, desc: only tests import fakes}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [gocognit]}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

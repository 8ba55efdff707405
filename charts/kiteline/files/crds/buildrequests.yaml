apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buildrequests.kiteline.dev
spec:
  group: kiteline.dev
  names:
    categories:
    - kiteline
    kind: BuildRequest
    plural: buildrequests
    shortNames:
    - br
    singular: buildrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pipeline
      name: Pipeline
      type: string
    - jsonPath: .status.build.number
      name: Number
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.build.url
      name: URL
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A build on hosted CI: created once, followed to its end, annotated and mirrored."
        properties:
          spec:
            description: |-
              What to build, how to run it, and what to do with the result. A change to what to build starts a new run: pipeline,
              branch, commit, commitFrom, message, author, env, metaData, parameters, buildkite, inputs and runKey. A change to
              any other field never does.
            properties:
              accept:
                description: |-
                  Ends that also count as passed: Blocked (at an optional approval), PartiallySucceeded, Skipped, Unconfirmed (a
                  success that the provider gave no means to check).
                items:
                  description: An end that also counts as passed.
                  enum:
                  - Blocked
                  - PartiallySucceeded
                  - Skipped
                  - Unconfirmed
                  type: string
                maxItems: 4
                type: array
              annotate:
                description: Notes to put on the build.
                nullable: true
                properties:
                  notes:
                    description: Notes of your own.
                    items:
                      description: A note on a build's page.
                      properties:
                        body:
                          description: |-
                            Markdown, with the placeholders $(name), $(namespace), $(phase), $(build.FIELD), $(outputs.KEY) and
                            $(artifacts.url).
                          maxLength: 16384
                          minLength: 1
                          type: string
                        context:
                          description: The note's name on the build. Another note of that name is replaced.
                          maxLength: 100
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: the prefix kiteline is reserved
                            rule: "!self.lowerAscii().startsWith('kiteline')"
                        style:
                          description: "Its colour. Default: `\"info\"`."
                          enum:
                          - success
                          - info
                          - warning
                          - error
                          type: string
                        when:
                          description: "The phases in which it is posted: Running, Blocked or an end. Default: every end. A watch posts only at an end."
                          items:
                            enum:
                            - Running
                            - Blocked
                            - Passed
                            - Failed
                            - Canceled
                            - Skipped
                            - TimedOut
                            type: string
                          maxItems: 8
                          type: array
                      required:
                      - body
                      - context
                      type: object
                    maxItems: 10
                    type: array
                    x-kubernetes-list-map-keys:
                    - context
                    x-kubernetes-list-type: map
                  summary:
                    description: |-
                      Whether a finished build gets a note on who asked for it, its outputs and its mirror. Default: true for a
                      request, false for a watch.
                    nullable: true
                    type: boolean
                type: object
              approvals:
                description: |-
                  Steps to approve without naming a person, as a BuildApproval does. The connection must allow Approve, by a rule
                  without approvals.
                items:
                  description: Approves a step at which a build waits.
                  properties:
                    always:
                      description: If true, every build of this request is approved.
                      nullable: true
                      type: boolean
                    build:
                      description: The number of the build that is approved.
                      format: uint64
                      maximum: 9007199254740991.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    fields:
                      additionalProperties:
                        maxLength: 16384
                        minLength: 0
                        type: string
                      description: Answers to the step's fields. Buildkite only.
                      maxProperties: 128
                      type: object
                      x-kubernetes-validations:
                      - message: the prefix kiteline is reserved, in any letter case
                        rule: self.all(key, !key.lowerAscii().startsWith('kiteline'))
                      - message: a key has 1 to 253 characters, and no space, line break or =
                        rule: self.all(key, key.matches('^[^\\s=[:cntrl:]]{1,253}$'))
                    step:
                      description: The step's key or label, as in status.blockedOn; "*" for any.
                      maxLength: 255
                      minLength: 1
                      type: string
                  required:
                  - step
                  type: object
                  x-kubernetes-validations:
                  - message: "set either build, to the number of the build that you approve, or always: true"
                    rule: has(self.build) != (has(self.always) && self.always)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - step
                x-kubernetes-list-type: map
              artifacts:
                description: "Copies the build's artifacts to one of the connection's stores. Default: no mirror."
                nullable: true
                properties:
                  blocking:
                    default: true
                    description: Whether the outcome waits for the mirror.
                    type: boolean
                  exclude:
                    description: Globs of the paths to leave out.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  include:
                    description: "Globs of the paths to mirror; * stays within a folder and ** crosses folders. Default: everything."
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  logs:
                    default: false
                    description: Whether to mirror each job's log too.
                    type: boolean
                  maxFiles:
                    default: 1000
                    description: >-
                      The most files to mirror. A build with more fails with ArtifactMissing. Each
                      costs one API request.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  require:
                    description: |-
                      Paths or globs that a passed build must have, or it is not green. They are mirrored whatever include and
                      exclude say, and they make the mirror blocking.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  store:
                    default: default
                    description: The name of one of the connection's stores.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  when:
                    default:
                    - Passed
                    description: The ends of a build that are mirrored.
                    items:
                      description: A phase in which a run has ended.
                      enum:
                      - Passed
                      - Failed
                      - Canceled
                      - Skipped
                      - TimedOut
                      type: string
                    maxItems: 8
                    minItems: 1
                    type: array
                type: object
              author:
                description: Whom the build is shown to be by. Buildkite only.
                nullable: true
                properties:
                  email:
                    description: The author's email address.
                    maxLength: 255
                    nullable: true
                    type: string
                  name:
                    description: The author's name.
                    maxLength: 255
                    nullable: true
                    type: string
                type: object
              branch:
                description: "The branch. Default: the pipeline's default branch."
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: a branch has no spaces or line breaks in it
                  rule: self.matches('^[^\\s[:cntrl:]]+$')
              buildkite:
                description: Settings that only Buildkite has.
                nullable: true
                properties:
                  cleanCheckout:
                    description: Whether the agent removes its checkout first.
                    nullable: true
                    type: boolean
                  ignorePipelineBranchFilters:
                    description: Whether to build a branch that the pipeline's filters would refuse.
                    nullable: true
                    type: boolean
                  pullRequest:
                    description: Builds a pull request.
                    nullable: true
                    properties:
                      baseBranch:
                        description: The branch that it is to be merged into.
                        maxLength: 255
                        nullable: true
                        type: string
                      id:
                        description: Its number.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      repository:
                        description: The repository that it comes from.
                        maxLength: 512
                        nullable: true
                        type: string
                    required:
                    - id
                    type: object
                type: object
              commit:
                description: |-
                  The commit. Default: HEAD, the tip of the branch; behind a gate of the same repository and branch, the commit
                  that passed it.
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: a commit has no spaces or line breaks in it
                  rule: self.matches('^[^\\s[:cntrl:]]+$')
              commitFrom:
                description: |-
                  In place of commit: the commit of the last passed build of a watch or of another request. Each new one starts a
                  run, and an older one than the last is never taken.
                nullable: true
                properties:
                  kind:
                    default: BuildRequest
                    description: BuildRequest or BuildWatch.
                    enum:
                    - BuildRequest
                    - BuildWatch
                    type: string
                  name:
                    description: Its name, in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              concurrency:
                description: Limits how many requests of a group in this namespace have a live build at once.
                nullable: true
                properties:
                  group:
                    description: The group's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  limit:
                    default: 1
                    description: >-
                      How many of the group may be live at once. Where its members disagree, the
                      lowest wins.
                    format: uint32
                    maximum: 10000.0
                    minimum: 1.0
                    type: integer
                  policy:
                    default: Queue
                    description: "Queue: wait for a slot, first come, first served. Cancel: cancel the oldest of the group to make room."
                    enum:
                    - Queue
                    - Cancel
                    type: string
                required:
                - group
                type: object
              connectionRef:
                default:
                  kind: ClusterBuildConnection
                  name: default
                description: The account to build on. A run keeps the one that it began with.
                properties:
                  kind:
                    default: ClusterBuildConnection
                    description: ClusterBuildConnection, or BuildConnection for one in this namespace.
                    enum:
                    - ClusterBuildConnection
                    - BuildConnection
                    type: string
                  name:
                    default: default
                    description: The connection's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
              deletionPolicy:
                default: Cancel
                description: >-
                  What deleting this object does to a live build. Cancel it; Orphan it; or Wait
                  for it, which needs timeout.
                enum:
                - Cancel
                - Orphan
                - Wait
                type: string
              dependsOn:
                description: >-
                  Requests and gate watches in this namespace that must be Ready before a run
                  starts.
                items:
                  description: An object that must be Ready before a run starts.
                  properties:
                    kind:
                      description: "BuildRequest or BuildWatch. Default: `\"BuildRequest\"`."
                      enum:
                      - BuildRequest
                      - BuildWatch
                      type: string
                    name:
                      description: Its name, in this namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    sameCommit:
                      description: "If true, its build must be of this request's commit. Use it when one commit edits both objects. Default: `false`."
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-validations:
                - message: "an object is listed twice: remove one entry"
                  rule: >-
                    self.all(a, self.exists_one(b, a.name == b.name && (has(a.kind) && a.kind ==
                    'BuildWatch') == (has(b.kind) && b.kind == 'BuildWatch')))
              env:
                additionalProperties:
                  maxLength: 32768
                  minLength: 0
                  type: string
                description: "Environment variables (Azure DevOps: variables). Anyone who can see the build can read them: no secrets."
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: the prefix kiteline is reserved, in any letter case
                  rule: self.all(key, !key.lowerAscii().startsWith('kiteline'))
                - message: a key has 1 to 253 characters, and no space, line break or =
                  rule: self.all(key, key.matches('^[^\\s=[:cntrl:]]{1,253}$'))
              followReopened:
                description: |-
                  For how long after its end the latest run follows its build again if a person retries it. 0s: an end is final.
                  Default: 24h.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                    1h30m or 7d
                  rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
              inputs:
                description: Values taken from other objects.
                items:
                  description: A value that a build gets from another object.
                  properties:
                    as:
                      description: "How the build gets it: Env, MetaData or Parameter. Default: `\"Env\"`."
                      enum:
                      - Env
                      - MetaData
                      - Parameter
                      type: string
                    from:
                      description: "Where the value comes from. There is no input from a Secret: a build's env is readable at the provider."
                      properties:
                        build:
                          description: The same for a field of that build.
                          nullable: true
                          properties:
                            field:
                              description: commit, id, number, url or branch.
                              enum:
                              - commit
                              - id
                              - number
                              - url
                              - branch
                              type: string
                            request:
                              description: The BuildRequest's name, in this namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            watch:
                              description: The BuildWatch's name, in this namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - field
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of request and watch
                            rule: has(self.request) != has(self.watch)
                        configMapKey:
                          description: A key of a ConfigMap, read when a run starts. A new value starts nothing.
                          nullable: true
                          properties:
                            key:
                              description: The key in it.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: The ConfigMap's name, in this namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            optional:
                              description: If true, the input is left out when the ConfigMap or the key is missing.
                              nullable: true
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        output:
                          description: |-
                            An output of another request, which this one then depends on, or of a watch's last passed build. A new value
                            starts a new run.
                          nullable: true
                          properties:
                            key:
                              description: One of its outputs.keys.
                              maxLength: 253
                              minLength: 1
                              type: string
                            request:
                              description: The BuildRequest's name, in this namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            watch:
                              description: The BuildWatch's name, in this namespace.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of request and watch
                            rule: has(self.request) != has(self.watch)
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of output, build and configMapKey
                        rule: "(has(self.output) ? 1 : 0) + (has(self.build) ? 1 : 0) + (has(self.configMapKey) ? 1 : 0) == 1"
                    name:
                      description: The name under which the build gets the value.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[^\s=[:cntrl:]]+$
                      type: string
                      x-kubernetes-validations:
                      - message: the prefix kiteline is reserved, in any letter case
                        rule: "!self.lowerAscii().startsWith('kiteline')"
                  required:
                  - from
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              message:
                description: The build's title. Buildkite only.
                maxLength: 4096
                nullable: true
                type: string
              metaData:
                additionalProperties:
                  maxLength: 102400
                  minLength: 1
                  type: string
                description: Meta-data that the build starts with.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: the prefix kiteline is reserved, in any letter case
                  rule: self.all(key, !key.lowerAscii().startsWith('kiteline'))
                - message: a key has 1 to 253 characters, and no space, line break or =
                  rule: self.all(key, key.matches('^[^\\s=[:cntrl:]]{1,253}$'))
              onDoubt:
                default: Stall
                description: |-
                  What to do if a create may have been lost and no build shows up within the connection's settleTime. Stall: fail
                  with InDoubt, and follow the build if it shows up within a day. Recreate: send it again, at the risk of two builds.
                enum:
                - Recreate
                - Stall
                type: string
              outputs:
                description: Values to take from a passed build.
                nullable: true
                properties:
                  configMap:
                    description: |-
                      A ConfigMap that also gets them, before Ready. It keeps the last passed values and belongs to this object.
                      In its keys, characters that a ConfigMap does not allow become underscores.
                    nullable: true
                    properties:
                      labels:
                        additionalProperties:
                          maxLength: 63
                          minLength: 0
                          type: string
                        description: Labels to put on it.
                        maxProperties: 32
                        type: object
                      name:
                        description: The ConfigMap's name. One that something else owns is never written.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  keys:
                    description: |-
                      The meta-data keys (Azure DevOps: build properties) to copy from a passed build. A missing one is a failure,
                      as are more than 16 KiB in all.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                type: object
              parameters:
                additionalProperties:
                  maxLength: 32768
                  minLength: 0
                  type: string
                description: "Azure DevOps: template parameters. GitHub: the workflow's inputs."
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: the prefix kiteline is reserved, in any letter case
                  rule: self.all(key, !key.lowerAscii().startsWith('kiteline'))
                - message: a key has 1 to 253 characters, and no space, line break or =
                  rule: self.all(key, key.matches('^[^\\s=[:cntrl:]]{1,253}$'))
              pipeline:
                description: |-
                  The pipeline. Buildkite: its slug. Azure DevOps: its id, name or folder/name. GitHub: repository/file, such
                  as web/deploy.yml.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "give the pipeline's slug or name alone, such as web, or web/deploy.yml on GitHub: no URL and no space around it"
                  rule: "!self.contains('://') && self == self.trim()"
              requireJobs:
                description: |-
                  Jobs that must have run and passed, by name or key; * is any text. Each entry must match a job, and every job that
                  it matches must have passed. Otherwise a build that the provider calls green is Skipped, with JobNotRun.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 32
                type: array
              retry:
                description: "Tries a failed build again. Default: no retry."
                nullable: true
                properties:
                  backoff:
                    default: 30s
                    description: How long to wait before each.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                        1h30m or 7d
                      rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
                  limit:
                    description: How many more times a run may try.
                    format: uint32
                    maximum: 10.0
                    minimum: 0.0
                    type: integer
                  scope:
                    default: FailedJobs
                    description: |-
                      FailedJobs: run the failed jobs of the same build again. Build: make a new build of the same commit; on
                      GitHub, run all jobs of the same run again.
                    enum:
                    - FailedJobs
                    - Build
                    type: string
                required:
                - limit
                type: object
              reuse:
                default: Auto
                description: |-
                  Whether an object that has had no run adopts the newest build made under its name, if that is of the same spec
                  and inputs, is live or passed, and is not older than the build of a request that it depends on.
                  Latest: yes. Never: no. Auto: yes if Flux, Argo CD or Velero made it and it is no hook. Any: as Latest, and
                  any run of a known commit adopts any passed build of the same spec and inputs in this namespace.
                enum:
                - Auto
                - Latest
                - Never
                - Any
                type: string
              runKey:
                description: "Free text: change it to build the same thing again."
                maxLength: 255
                nullable: true
                type: string
              runOnApply:
                description: "If false, the first run waits for a trigger, a new commit or input, or a rerun. Default: true."
                nullable: true
                type: boolean
              suspend:
                default: false
                description: "If true, nothing new starts: no run, retry or approval. A live build is still followed."
                type: boolean
              testReports:
                description: |-
                  Globs of the artifacts that are JUnit XML, such as reports/*.xml. If the build fails, status.failure.tests lists
                  their failed tests. Up to 20 files are read, for one API request each.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
              timeout:
                description: |-
                  How long after its creation a build is cancelled and the run ends as TimedOut. The wait for a retry counts; a
                  retry's new build has the whole time again. Default: no limit.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                    1h30m or 7d
                  rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
                - message: must be at least 1s
                  rule: self.matches('[1-9][0-9]*(d|h|s|m$|m[0-9])') || self.matches('[1-9][0-9]{3,}ms')
              triggers:
                description: >-
                  Schedules and rollouts that start a run. Adding, removing or editing one starts
                  nothing.
                items:
                  description: Starts a run on a schedule, or after a rollout. Exactly one of those two is set.
                  properties:
                    rollout:
                      description: >-
                        A workload in this namespace. Each new revision of it starts a run once it is
                        fully available.
                      nullable: true
                      properties:
                        kind:
                          description: Deployment, StatefulSet or DaemonSet.
                          enum:
                          - Deployment
                          - StatefulSet
                          - DaemonSet
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    schedule:
                      description: >-
                        A cron expression of five fields, such as "0 2 * * *", or one of @hourly,
                        @daily, @weekly, @monthly and @yearly.
                      maxLength: 200
                      minLength: 1
                      nullable: true
                      type: string
                    startingDeadline:
                      description: "How late a scheduled time may still start a run, as after downtime or a suspension. Default: 1h."
                      maxLength: 24
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                          1h30m or 7d
                        rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
                      - message: must be at least 1s
                        rule: self.matches('[1-9][0-9]*(d|h|s|m$|m[0-9])') || self.matches('[1-9][0-9]{3,}ms')
                    timeZone:
                      description: "The schedule's time zone, such as Europe/Berlin. Default: UTC."
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of schedule and rollout
                    rule: has(self.schedule) != has(self.rollout)
                  - message: timeZone and startingDeadline belong to a schedule
                    rule: has(self.schedule) || (!has(self.timeZone) && !has(self.startingDeadline))
                maxItems: 8
                type: array
              ttlAfterFinished:
                description: |-
                  How long after its run has ended this object is deleted. It stays while others depend on it, and if Flux or
                  Argo CD would only put it back. Default: for ever.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                    1h30m or 7d
                  rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
              updatePolicy:
                default: Queue
                description: |-
                  What happens to a live run when a new one is wanted. Queue: it ends, then the newest spec runs. Cancel: it is
                  cancelled first.
                enum:
                - Queue
                - Cancel
                type: string
            required:
            - pipeline
            type: object
            x-kubernetes-validations:
            - fieldPath: .deletionPolicy
              message: Wait needs spec.timeout, so that a deletion cannot block for ever
              rule: self.deletionPolicy != 'Wait' || has(self.timeout)
            - fieldPath: .commitFrom
              message: set either commit or commitFrom
              rule: "!has(self.commitFrom) || !has(self.commit) || self.commit == 'HEAD'"
            - fieldPath: .runOnApply
              message: "false needs something else to start a run: triggers, commitFrom, or an input from a request or a watch"
              rule: "!has(self.runOnApply) || self.runOnApply || has(self.commitFrom) || (has(self.triggers) && size(self.triggers) > 0) || (has(self.inputs) && self.inputs.exists(i, !has(i.from.configMapKey)))"
            - fieldPath: .dependsOn
              message: >-
                sameCommit needs commitFrom, or spec.commit to name a commit, not HEAD; on
                GitHub, a whole SHA in spec.parameters.commit
              rule: "!has(self.dependsOn) || self.dependsOn.all(d, !has(d.sameCommit) || !d.sameCommit) || has(self.commitFrom) || (has(self.commit) && self.commit != 'HEAD') || (has(self.parameters) && 'commit' in self.parameters && size(self.parameters['commit']) >= 40)"
            - fieldPath: .inputs
              message: "an input has the name of a variable in spec.env: remove one of them"
              rule: "!has(self.inputs) || !has(self.env) || self.inputs.all(i, (has(i.__as__) && i.__as__ != 'Env') || !(i.name in self.env))"
            - fieldPath: .inputs
              message: "an input has the name of a key in spec.metaData: remove one of them"
              rule: "!has(self.inputs) || !has(self.metaData) || self.inputs.all(i, !has(i.__as__) || i.__as__ != 'MetaData' || !(i.name in self.metaData))"
            - fieldPath: .inputs
              message: "an input has the name of a key in spec.parameters: remove one of them"
              rule: "!has(self.inputs) || !has(self.parameters) || self.inputs.all(i, !has(i.__as__) || i.__as__ != 'Parameter' || !(i.name in self.parameters))"
          status:
            default:
              observedGeneration: -1
            description: Where the request stands.
            nullable: true
            properties:
              abandoned:
                description: |-
                  The last 3 creates whose build did not show up in time. A run that failed with InDoubt follows its late build.
                  Any other is cancelled, and named here as duplicate.
                items:
                  description: A create whose build did not show up in time.
                  properties:
                    at:
                      description: When it was sent, by the provider's clock.
                      type: string
                    connection:
                      description: The connection that it was sent through.
                      properties:
                        kind:
                          default: ClusterBuildConnection
                          description: ClusterBuildConnection, or BuildConnection for one in this namespace.
                          enum:
                          - ClusterBuildConnection
                          - BuildConnection
                          type: string
                        name:
                          default: default
                          description: The connection's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      type: object
                    duplicate:
                      description: Its build, if that showed up when it was no longer wanted.
                      nullable: true
                      properties:
                        number:
                          description: Its number.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        url:
                          description: Its page.
                          type: string
                      required:
                      - number
                      - url
                      type: object
                    marker:
                      description: The marker that its build would carry.
                      type: string
                    pipeline:
                      description: The pipeline that it was for.
                      nullable: true
                      type: string
                    until:
                      description: When the operator stops looking for it.
                      type: string
                  required:
                  - at
                  - connection
                  - marker
                  - until
                  type: object
                type: array
              approved:
                description: Who approved the steps at which the build was seen to wait; at most 16.
                items:
                  description: One approval that opened a step, or helped to.
                  properties:
                    at:
                      description: When.
                      type: string
                    atProvider:
                      description: Set if it was given at the provider, and not through kiteline.
                      type: boolean
                    by:
                      description: The Kubernetes user, the provider's name for its user, or spec.approvals.
                      type: string
                    comment:
                      description: The start of the approver's comment.
                      nullable: true
                      type: string
                    step:
                      description: The step, as status.blockedOn named it.
                      type: string
                    stepId:
                      description: The provider's id of that attempt of the step.
                      type: string
                  required:
                  - at
                  - by
                  - step
                  - stepId
                  type: object
                type: array
              artifacts:
                description: What was mirrored.
                nullable: true
                properties:
                  bytes:
                    description: Their size in all.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  count:
                    description: How many files the mirror holds.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  url:
                    description: The build's folder in the store, which holds manifest.json.
                    type: string
                required:
                - bytes
                - count
                - url
                type: object
              blockedOn:
                description: The steps at which the build waits for an approval; at most 10.
                items:
                  description: A step at which a build waits for an approval.
                  properties:
                    approvedBy:
                      description: The users whose BuildApprovals count so far.
                      items:
                        type: string
                      type: array
                    id:
                      description: The provider's id of this attempt of the step.
                      nullable: true
                      type: string
                    label:
                      description: What the provider shows.
                      type: string
                    missing:
                      description: How many more people have to approve. At 0, kiteline opens the step.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    since:
                      description: When the build was first seen to wait here.
                      nullable: true
                      type: string
                    step:
                      description: "What an approval calls it: the step's key, or its label if it has none."
                      type: string
                  required:
                  - label
                  - step
                  type: object
                type: array
              build:
                description: The run's build.
                nullable: true
                properties:
                  branch:
                    description: Its branch.
                    type: string
                  commit:
                    description: Its commit; HEAD until the provider has resolved it.
                    type: string
                  createdAt:
                    description: When it was created.
                    type: string
                  finishedAt:
                    description: When it finished.
                    nullable: true
                    type: string
                  id:
                    description: The provider's id of the build.
                    type: string
                  number:
                    description: Its number.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  pipeline:
                    description: Its pipeline.
                    type: string
                  startedAt:
                    description: When it started.
                    nullable: true
                    type: string
                  state:
                    description: >-
                      Its state, in the provider's words. A blocked build reads blocked, whatever the
                      provider calls it.
                    type: string
                  url:
                    description: Its page.
                    type: string
                required:
                - branch
                - commit
                - createdAt
                - id
                - number
                - pipeline
                - state
                - url
                type: object
              builtFrom:
                description: >-
                  Each dependency, and each object that the run took from, as it was when the
                  run's build was created or adopted.
                items:
                  description: A dependency, as it was when a run's build was created or adopted.
                  properties:
                    commit:
                      description: That build's commit.
                      nullable: true
                      type: string
                    kind:
                      description: BuildRequest or BuildWatch.
                      enum:
                      - BuildRequest
                      - BuildWatch
                      type: string
                    name:
                      description: Its name.
                      type: string
                    number:
                      description: >-
                        The number of its build. For a gate that a dependency went by earlier, that of
                        the same build.
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    run:
                      description: The number of a request's run.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                  required:
                  - kind
                  - name
                  type: object
                type: array
              conditions:
                description: |-
                  Ready: the build of the current spec passed and its results are delivered. Reconciling: on its way. Stalled:
                  it will not get there without help. Finished: the run has ended, either way. Mirrored and Annotated report
                  the follow-ups. Until a request with runOnApply false is due, it has only Triggered, which is False. UpToDate is
                  False while a source offers something newer that cannot be taken.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              current:
                description: "The operator's record of the run: all that it needs after a restart."
                nullable: true
                properties:
                  account:
                    description: The account that this connection pointed to.
                    nullable: true
                    type: string
                  connection:
                    description: The connection that the run began with.
                    properties:
                      kind:
                        default: ClusterBuildConnection
                        description: ClusterBuildConnection, or BuildConnection for one in this namespace.
                        enum:
                        - ClusterBuildConnection
                        - BuildConnection
                        type: string
                      name:
                        default: default
                        description: The connection's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    type: object
                  fingerprint:
                    description: >-
                      A hash of those and of the values taken from outputs; absent if the run ended
                      before they were known.
                    nullable: true
                    type: string
                  followUps:
                    description: Which follow-ups are done, and for which settings.
                    properties:
                      annotations:
                        description: Posting the annotations.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      configMap:
                        description: Writing them to the ConfigMap.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      diagnosis:
                        description: Finding out why the build failed.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      mirror:
                        description: Mirroring the artifacts.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      outputs:
                        description: Reading the outputs.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      requiredJobs:
                        description: Checking requireJobs.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                      tests:
                        description: Reading the test reports.
                        nullable: true
                        properties:
                          problem:
                            description: Set if it could not be done, and never can be.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          settings:
                            description: A hash of the settings that it was done for. It is done again if they change.
                            type: string
                        required:
                        - settings
                        type: object
                    type: object
                  gates:
                    description: >-
                      The builds of the gates that the run went by, directly or through its
                      dependencies. Its dependents take the same.
                    items:
                      properties:
                        account:
                          description: The account that the gate watches.
                          type: string
                        branch:
                          description: Its branch.
                          type: string
                        commit:
                          description: Its commit.
                          type: string
                        name:
                          description: The BuildWatch.
                          type: string
                        number:
                          description: >-
                            The build's number. Absent if commit is a request's own, which the gate may not
                            have built.
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        offer:
                          description: >-
                            Set if a run took from the watch's last pass. Its outputs are left out if they
                            are large.
                          nullable: true
                          properties:
                            build:
                              description: The build.
                              properties:
                                branch:
                                  description: Its branch.
                                  type: string
                                commit:
                                  description: Its commit; HEAD until the provider has resolved it.
                                  type: string
                                createdAt:
                                  description: When it was created.
                                  type: string
                                finishedAt:
                                  description: When it finished.
                                  nullable: true
                                  type: string
                                id:
                                  description: The provider's id of the build.
                                  type: string
                                number:
                                  description: Its number.
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                pipeline:
                                  description: Its pipeline.
                                  type: string
                                startedAt:
                                  description: When it started.
                                  nullable: true
                                  type: string
                                state:
                                  description: >-
                                    Its state, in the provider's words. A blocked build reads blocked, whatever the
                                    provider calls it.
                                  type: string
                                url:
                                  description: Its page.
                                  type: string
                              required:
                              - branch
                              - commit
                              - createdAt
                              - id
                              - number
                              - pipeline
                              - state
                              - url
                              type: object
                            outputs:
                              additionalProperties:
                                type: string
                              description: Its outputs.
                              type: object
                            position:
                              description: Where it stands among the offers of the same object.
                              properties:
                                number:
                                  description: The number of that build or run.
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                second:
                                  description: When, in seconds since 1970.
                                  format: int64
                                  type: integer
                              required:
                              - number
                              - second
                              type: object
                          required:
                          - build
                          - position
                          type: object
                        pipeline:
                          description: Its pipeline.
                          type: string
                        pipelineId:
                          description: The provider's id of that pipeline.
                          nullable: true
                          type: string
                        repository:
                          description: The repository that it builds.
                          nullable: true
                          type: string
                        taken:
                          description: >-
                            Whether a run was built from this commit or these outputs, and did not just
                            wait for the gate.
                          type: boolean
                      required:
                      - account
                      - branch
                      - commit
                      - name
                      - pipeline
                      type: object
                    type: array
                  givenCommit:
                    description: >-
                      The commit that it was given as a parameter, because its provider builds only
                      the tip of a branch.
                    nullable: true
                    type: string
                  group:
                    description: The concurrency group in which the run holds a slot while it is live.
                    nullable: true
                    type: string
                  leftSteps:
                    description: >-
                      The steps at which the build no longer waits, until the provider has said who
                      opened them.
                    items:
                      properties:
                        id:
                          description: The provider's id of that attempt.
                          type: string
                        step:
                          description: Its name, as in blockedOn.
                          type: string
                      required:
                      - id
                      - step
                      type: object
                    type: array
                  reopenedAt:
                    description: >-
                      When a person last retried its build after the run had ended, by the provider's
                      clock. timeout counts from then.
                    nullable: true
                    type: string
                  retriedFailure:
                    description: >-
                      The finish time of the last failure that was retried in the same build. Only a
                      later one is a new failure.
                    nullable: true
                    type: string
                  retries:
                    description: How many retries it has used.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  specHash:
                    description: A hash of the what-to-build fields.
                    type: string
                  stage:
                    description: Where the run is. Exactly one field is set.
                    oneOf:
                    - required:
                      - waiting
                    - required:
                      - creating
                    - required:
                      - following
                    - required:
                      - retrying
                    - required:
                      - finishing
                    - required:
                      - ended
                    properties:
                      creating:
                        description: A create may have been sent.
                        properties:
                          at:
                            description: When the intent was written, by the provider's clock.
                            type: string
                          marker:
                            description: The random value by which the build can be found.
                            type: string
                          pipeline:
                            description: The pipeline that the create is for.
                            type: string
                        required:
                        - at
                        - marker
                        - pipeline
                        type: object
                      ended:
                        description: The run has ended.
                        properties:
                          at:
                            description: When the run ended.
                            type: string
                          end:
                            description: How the build ended.
                            enum:
                            - Passed
                            - Failed
                            - Canceled
                            - Skipped
                            - TimedOut
                            type: string
                          message:
                            description: Why, for people.
                            type: string
                          reason:
                            description: Why, in a word.
                            type: string
                          shortfall:
                            description: |-
                              Set if the build passed but its results could not be delivered, which fails the run; or if a required job did
                              not run, which makes it Skipped.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                        required:
                        - at
                        - end
                        - message
                        - reason
                        type: object
                      finishing:
                        description: The build has ended, and the outcome waits for its outputs or artifacts.
                        properties:
                          at:
                            description: When the run ended.
                            type: string
                          end:
                            description: How the build ended.
                            enum:
                            - Passed
                            - Failed
                            - Canceled
                            - Skipped
                            - TimedOut
                            type: string
                          message:
                            description: Why, for people.
                            type: string
                          reason:
                            description: Why, in a word.
                            type: string
                          shortfall:
                            description: |-
                              Set if the build passed but its results could not be delivered, which fails the run; or if a required job did
                              not run, which makes it Skipped.
                            nullable: true
                            properties:
                              message:
                                description: "For people: what happened, and what to do."
                                type: string
                              reason:
                                description: In a word.
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                        required:
                        - at
                        - end
                        - message
                        - reason
                        type: object
                      following:
                        description: The build is live.
                        properties:
                          activity:
                            description: What the build was last seen doing.
                            enum:
                            - Scheduled
                            - Running
                            - Blocked
                            - Canceling
                            - Unknown
                            type: string
                          gatesMark:
                            description: >-
                              Which wait for an approval blockedOn describes, since a build can wait several
                              times.
                            nullable: true
                            type: string
                        required:
                        - activity
                        type: object
                      retrying:
                        description: The build failed and is to be tried again.
                        properties:
                          notBefore:
                            description: The end of the backoff.
                            type: string
                          scope:
                            description: What is tried again.
                            enum:
                            - FailedJobs
                            - Build
                            type: string
                        required:
                        - notBefore
                        - scope
                        type: object
                      waiting:
                        description: The run needs a build, and no create is under way.
                        type: object
                    type: object
                  stop:
                    description: Set once the run is to be stopped.
                    nullable: true
                    properties:
                      answeredAt:
                        description: When the provider first answered the cancel.
                        nullable: true
                        type: string
                      at:
                        description: When.
                        type: string
                      by:
                        description: The request that took the slot, or the user who rejected a step.
                        nullable: true
                        type: string
                      cause:
                        description: What asked for it.
                        enum:
                        - Annotation
                        - Deletion
                        - Timeout
                        - Update
                        - Concurrency
                        - Rejection
                        type: string
                      comment:
                        description: That user's comment.
                        nullable: true
                        type: string
                      gaveUp:
                        description: >-
                          Whether the run ended without its build, or the delivery of its results, having
                          come to an end.
                        type: boolean
                    required:
                    - at
                    - cause
                    type: object
                  taken:
                    description: What it took from watches and from the request that commitFrom names.
                    nullable: true
                    properties:
                      positions:
                        additionalProperties:
                          description: >-
                            For a watch, the creation of the build that put a commit on the branch. For a
                            request, the end of a run.
                          properties:
                            number:
                              description: The number of that build or run.
                              format: uint64
                              minimum: 0.0
                              type: integer
                            second:
                              description: When, in seconds since 1970.
                              format: int64
                              type: integer
                          required:
                          - number
                          - second
                          type: object
                        description: >-
                          The position of each offer, by a hash of its source. No later run takes an
                          offer from before it.
                        type: object
                      values:
                        description: >-
                          A hash of the commit and the values; absent if the run was cancelled before
                          they were known.
                        nullable: true
                        type: string
                    type: object
                required:
                - connection
                - specHash
                - stage
                type: object
              failure:
                description: Why the build failed.
                nullable: true
                properties:
                  excerpt:
                    description: "The lines of its log that explain the failure: at most 30, and 2 KiB."
                    nullable: true
                    type: string
                  exitStatus:
                    description: Its exit status, where the provider tells; -1 means that the agent was lost.
                    format: int64
                    nullable: true
                    type: integer
                  job:
                    description: The job that failed first.
                    type: string
                  jobs:
                    description: Every job that failed, in the order in which they did; at most 10.
                    items:
                      description: A job that failed.
                      properties:
                        exitStatus:
                          description: Its exit status, where the provider tells; -1 means that the agent was lost.
                          format: int64
                          nullable: true
                          type: integer
                        message:
                          description: "The cause, if the provider states one: a timeout, a lost agent, a pipeline that does not validate."
                          nullable: true
                          type: string
                        name:
                          description: Its label.
                          type: string
                        url:
                          description: Its page; for a trigger step, that of the build that it started.
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  moreJobs:
                    description: How many more jobs failed.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  moreTests:
                    description: How many more tests failed.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  reportProblems:
                    description: >-
                      Why tests may be incomplete, such as a report that is too large or is no JUnit
                      XML; at most 5.
                    items:
                      type: string
                    type: array
                  similar:
                    description: >-
                      Up to three earlier builds that failed in a like way, if the operator keeps a
                      memory.
                    items:
                      description: An earlier build that failed in a like way.
                      properties:
                        number:
                          description: Its number.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        passedOnRetry:
                          description: Whether a retry of that build, or a later build of its commit, passed.
                          type: boolean
                        pipeline:
                          description: Its pipeline.
                          type: string
                        url:
                          description: Its page.
                          type: string
                      required:
                      - number
                      - passedOnRetry
                      - pipeline
                      - url
                      type: object
                    type: array
                  tests:
                    description: The failed tests of the reports that spec.testReports names; at most 20.
                    items:
                      description: A test that a JUnit report lists with a failure or an error.
                      properties:
                        message:
                          description: "The start of its message. Left out if the connection has failureExcerpts: false."
                          nullable: true
                          type: string
                        name:
                          description: Its name.
                          type: string
                        suite:
                          description: Its class, or else its suite.
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  url:
                    description: Its page; for a trigger step, that of the build that it started.
                    nullable: true
                    type: string
                required:
                - job
                type: object
              history:
                description: The last 10 runs before this one, newest first.
                items:
                  description: A run that has ended.
                  properties:
                    builtFrom:
                      description: The first three entries of its builtFrom.
                      items:
                        description: A dependency, as it was when a run's build was created or adopted.
                        properties:
                          commit:
                            description: That build's commit.
                            nullable: true
                            type: string
                          kind:
                            description: BuildRequest or BuildWatch.
                            enum:
                            - BuildRequest
                            - BuildWatch
                            type: string
                          name:
                            description: Its name.
                            type: string
                          number:
                            description: >-
                              The number of its build. For a gate that a dependency went by earlier, that of
                              the same build.
                            format: uint64
                            minimum: 0.0
                            nullable: true
                            type: integer
                          run:
                            description: The number of a request's run.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                        required:
                        - kind
                        - name
                        type: object
                      type: array
                    commit:
                      description: Its build's commit.
                      nullable: true
                      type: string
                    finishedAt:
                      description: When it ended.
                      type: string
                    number:
                      description: Its build's number.
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    phase:
                      description: How it ended.
                      enum:
                      - Pending
                      - Creating
                      - Scheduled
                      - Running
                      - Blocked
                      - Retrying
                      - Canceling
                      - Finishing
                      - Passed
                      - Failed
                      - Canceled
                      - Skipped
                      - TimedOut
                      - Watching
                      type: string
                    reason:
                      description: Why.
                      type: string
                    run:
                      description: The run's number.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    trigger:
                      description: Why it was started.
                      nullable: true
                      properties:
                        at:
                          description: When the run was asked for; for a schedule, the scheduled time.
                          type: string
                        detail:
                          description: "For people, such as \"4f2a9c1 passed in web #812\"."
                          type: string
                        reason:
                          description: Spec, Rerun, Commit, Input, Schedule or Rollout.
                          enum:
                          - Spec
                          - Rerun
                          - Commit
                          - Input
                          - Schedule
                          - Rollout
                          type: string
                      required:
                      - at
                      - detail
                      - reason
                      type: object
                    url:
                      description: Its build's page.
                      nullable: true
                      type: string
                  required:
                  - finishedAt
                  - phase
                  - reason
                  - run
                  type: object
                type: array
              lastHandledCancel:
                description: The value of the annotation kiteline.dev/cancel, once the operator has seen it.
                nullable: true
                type: string
              lastHandledRerun:
                description: The last value of the annotation kiteline.dev/rerun that the operator has seen.
                nullable: true
                type: string
              lastPass:
                description: >-
                  The operator's record of the last earlier run that passed, for the requests
                  that take their commit from this one.
                nullable: true
                properties:
                  account:
                    description: The account that this connection pointed to.
                    nullable: true
                    type: string
                  connection:
                    description: Its connection.
                    properties:
                      kind:
                        default: ClusterBuildConnection
                        description: ClusterBuildConnection, or BuildConnection for one in this namespace.
                        enum:
                        - ClusterBuildConnection
                        - BuildConnection
                        type: string
                      name:
                        default: default
                        description: The connection's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    type: object
                  gates:
                    description: The builds of the watches that it went by.
                    items:
                      properties:
                        account:
                          description: The account that the gate watches.
                          type: string
                        branch:
                          description: Its branch.
                          type: string
                        commit:
                          description: Its commit.
                          type: string
                        name:
                          description: The BuildWatch.
                          type: string
                        number:
                          description: >-
                            The build's number. Absent if commit is a request's own, which the gate may not
                            have built.
                          format: uint64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        offer:
                          description: >-
                            Set if a run took from the watch's last pass. Its outputs are left out if they
                            are large.
                          nullable: true
                          properties:
                            build:
                              description: The build.
                              properties:
                                branch:
                                  description: Its branch.
                                  type: string
                                commit:
                                  description: Its commit; HEAD until the provider has resolved it.
                                  type: string
                                createdAt:
                                  description: When it was created.
                                  type: string
                                finishedAt:
                                  description: When it finished.
                                  nullable: true
                                  type: string
                                id:
                                  description: The provider's id of the build.
                                  type: string
                                number:
                                  description: Its number.
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                pipeline:
                                  description: Its pipeline.
                                  type: string
                                startedAt:
                                  description: When it started.
                                  nullable: true
                                  type: string
                                state:
                                  description: >-
                                    Its state, in the provider's words. A blocked build reads blocked, whatever the
                                    provider calls it.
                                  type: string
                                url:
                                  description: Its page.
                                  type: string
                              required:
                              - branch
                              - commit
                              - createdAt
                              - id
                              - number
                              - pipeline
                              - state
                              - url
                              type: object
                            outputs:
                              additionalProperties:
                                type: string
                              description: Its outputs.
                              type: object
                            position:
                              description: Where it stands among the offers of the same object.
                              properties:
                                number:
                                  description: The number of that build or run.
                                  format: uint64
                                  minimum: 0.0
                                  type: integer
                                second:
                                  description: When, in seconds since 1970.
                                  format: int64
                                  type: integer
                              required:
                              - number
                              - second
                              type: object
                          required:
                          - build
                          - position
                          type: object
                        pipeline:
                          description: Its pipeline.
                          type: string
                        pipelineId:
                          description: The provider's id of that pipeline.
                          nullable: true
                          type: string
                        repository:
                          description: The repository that it builds.
                          nullable: true
                          type: string
                        taken:
                          description: >-
                            Whether a run was built from this commit or these outputs, and did not just
                            wait for the gate.
                          type: boolean
                      required:
                      - account
                      - branch
                      - commit
                      - name
                      - pipeline
                      type: object
                    type: array
                  offer:
                    description: Its build and outputs.
                    properties:
                      build:
                        description: The build.
                        properties:
                          branch:
                            description: Its branch.
                            type: string
                          commit:
                            description: Its commit; HEAD until the provider has resolved it.
                            type: string
                          createdAt:
                            description: When it was created.
                            type: string
                          finishedAt:
                            description: When it finished.
                            nullable: true
                            type: string
                          id:
                            description: The provider's id of the build.
                            type: string
                          number:
                            description: Its number.
                            format: uint64
                            minimum: 0.0
                            type: integer
                          pipeline:
                            description: Its pipeline.
                            type: string
                          startedAt:
                            description: When it started.
                            nullable: true
                            type: string
                          state:
                            description: >-
                              Its state, in the provider's words. A blocked build reads blocked, whatever the
                              provider calls it.
                            type: string
                          url:
                            description: Its page.
                            type: string
                        required:
                        - branch
                        - commit
                        - createdAt
                        - id
                        - number
                        - pipeline
                        - state
                        - url
                        type: object
                      outputs:
                        additionalProperties:
                          type: string
                        description: Its outputs.
                        type: object
                      position:
                        description: Where it stands among the offers of the same object.
                        properties:
                          number:
                            description: The number of that build or run.
                            format: uint64
                            minimum: 0.0
                            type: integer
                          second:
                            description: When, in seconds since 1970.
                            format: int64
                            type: integer
                        required:
                        - number
                        - second
                        type: object
                    required:
                    - build
                    - position
                    type: object
                  run:
                    description: The run's number.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  specHash:
                    description: A hash of its what-to-build fields.
                    type: string
                required:
                - connection
                - offer
                - run
                - specHash
                type: object
              next:
                description: A run that is wanted and has not begun.
                nullable: true
                properties:
                  canceledSpec:
                    description: >-
                      A hash of the what-to-build fields, if it was cancelled before its turn. A
                      later edit or rerun still runs.
                    nullable: true
                    type: string
                  mayReuse:
                    description: >-
                      Set if that is the first revision of a workload, which may have been tested
                      before the request was recreated.
                    type: boolean
                  queuedAt:
                    description: When it joined the queue for a slot.
                    nullable: true
                    type: string
                  rerun:
                    description: Whether the annotation kiteline.dev/rerun asked for it.
                    type: boolean
                  run:
                    description: The number that it will have. The annotation kiteline.dev/cancel can name it.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  trigger:
                    description: Set if a schedule or a rollout asked for it.
                    nullable: true
                    properties:
                      at:
                        description: When the run was asked for; for a schedule, the scheduled time.
                        type: string
                      detail:
                        description: "For people, such as \"4f2a9c1 passed in web #812\"."
                        type: string
                      reason:
                        description: Spec, Rerun, Commit, Input, Schedule or Rollout.
                        enum:
                        - Spec
                        - Rerun
                        - Commit
                        - Input
                        - Schedule
                        - Rollout
                        type: string
                    required:
                    - at
                    - detail
                    - reason
                    type: object
                required:
                - run
                type: object
              nextScheduleTime:
                description: The next time of any of the schedules.
                nullable: true
                type: string
              notifications:
                description: >-
                  The operator's record of what receivers have been told, and are still to be
                  told.
                nullable: true
                properties:
                  isRed:
                    description: Whether the next pass is a recovery.
                    type: boolean
                  lastEnd:
                    description: A hash of the last end of a run or a build, which is not told again.
                    nullable: true
                    type: string
                  lastWait:
                    description: The same for the last block or stall.
                    nullable: true
                    type: string
                  pending:
                    description: The changes that some receiver has not taken yet, oldest first.
                    items:
                      description: One change, with all that its message needs.
                      properties:
                        at:
                          description: When.
                          type: string
                        build:
                          description: The build that it is about.
                          nullable: true
                          properties:
                            branch:
                              description: Its branch.
                              type: string
                            commit:
                              description: Its commit.
                              type: string
                            number:
                              description: Its number.
                              format: uint64
                              minimum: 0.0
                              type: integer
                            title:
                              description: The first line of its message, which is usually the commit's.
                              nullable: true
                              type: string
                            url:
                              description: Its page.
                              type: string
                          required:
                          - branch
                          - commit
                          - number
                          - url
                          type: object
                        change:
                          description: What has happened.
                          enum:
                          - Failed
                          - Blocked
                          - Recovered
                          - Stalled
                          - Passed
                          type: string
                        connection:
                          description: The connection whose receivers are told.
                          properties:
                            kind:
                              default: ClusterBuildConnection
                              description: ClusterBuildConnection, or BuildConnection for one in this namespace.
                              enum:
                              - ClusterBuildConnection
                              - BuildConnection
                              type: string
                            name:
                              default: default
                              description: The connection's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          type: object
                        displaced:
                          description: How many earlier changes had no more room in the status before they were taken.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        id:
                          description: The same each time that it is sent.
                          type: string
                        job:
                          description: The job that failed first.
                          nullable: true
                          properties:
                            exitStatus:
                              description: Its exit status, where the provider tells; -1 means that the agent was lost.
                              format: int64
                              nullable: true
                              type: integer
                            message:
                              description: "The cause, if the provider states one: a timeout, a lost agent, a pipeline that does not validate."
                              nullable: true
                              type: string
                            name:
                              description: Its label.
                              type: string
                            url:
                              description: Its page; for a trigger step, that of the build that it started.
                              nullable: true
                              type: string
                          required:
                          - name
                          type: object
                        jobs:
                          description: Every job that failed.
                          items:
                            description: A job that failed.
                            properties:
                              exitStatus:
                                description: Its exit status, where the provider tells; -1 means that the agent was lost.
                                format: int64
                                nullable: true
                                type: integer
                              message:
                                description: "The cause, if the provider states one: a timeout, a lost agent, a pipeline that does not validate."
                                nullable: true
                                type: string
                              name:
                                description: Its label.
                                type: string
                              url:
                                description: Its page; for a trigger step, that of the build that it started.
                                nullable: true
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        message:
                          description: Why, for people.
                          type: string
                        moreJobs:
                          description: How many more did.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        moreTests:
                          description: How many more did.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        pipeline:
                          description: The object's pipeline.
                          type: string
                        reason:
                          description: Why, in a word.
                          type: string
                        receivers:
                          description: Those of them that have not taken it yet.
                          items:
                            type: string
                          type: array
                        run:
                          description: The number of a request's run.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        steps:
                          description: The steps of a request that a BuildApproval can open.
                          items:
                            type: string
                          type: array
                        tests:
                          description: The tests that failed, without their messages.
                          items:
                            description: A test that a JUnit report lists with a failure or an error.
                            properties:
                              message:
                                description: "The start of its message. Left out if the connection has failureExcerpts: false."
                                nullable: true
                                type: string
                              name:
                                description: Its name.
                                type: string
                              suite:
                                description: Its class, or else its suite.
                                nullable: true
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                      required:
                      - at
                      - change
                      - connection
                      - id
                      - message
                      - pipeline
                      - reason
                      - receivers
                      type: object
                    type: array
                type: object
              observedGeneration:
                description: >-
                  The generation that this status describes; -1 until the operator has seen the
                  object.
                format: int64
                nullable: true
                type: integer
              outputs:
                additionalProperties:
                  type: string
                description: The values of outputs.keys.
                type: object
              phase:
                description: One word for people. Programs should read the conditions.
                enum:
                - Pending
                - Creating
                - Scheduled
                - Running
                - Blocked
                - Retrying
                - Canceling
                - Finishing
                - Passed
                - Failed
                - Canceled
                - Skipped
                - TimedOut
                - Watching
                - null
                nullable: true
                type: string
              run:
                description: >-
                  The number of the latest run that has begun. build, outputs, artifacts and
                  failure belong to it.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              trigger:
                description: Why the run was started.
                nullable: true
                properties:
                  at:
                    description: When the run was asked for; for a schedule, the scheduled time.
                    type: string
                  detail:
                    description: "For people, such as \"4f2a9c1 passed in web #812\"."
                    type: string
                  reason:
                    description: Spec, Rerun, Commit, Input, Schedule or Rollout.
                    enum:
                    - Spec
                    - Rerun
                    - Commit
                    - Input
                    - Schedule
                    - Rollout
                    type: string
                required:
                - at
                - detail
                - reason
                type: object
              triggers:
                description: The operator's record of each trigger.
                items:
                  description: "How far one trigger has got. Objects store it: add optional fields, change none."
                  properties:
                    id:
                      description: A hash of the schedule and its zone, or of the workload's kind and name.
                      type: string
                    isRolling:
                      description: Whether another template has been seen since.
                      type: boolean
                    lastTime:
                      description: The scheduled times up to this one are dealt with.
                      nullable: true
                      type: string
                    revision:
                      description: A hash of the workload's pod template, as it last was when fully available.
                      nullable: true
                      type: string
                  required:
                  - id
                  type: object
                type: array
            type: object
        required:
        - spec
        title: BuildRequest
        type: object
    selectableFields:
    - jsonPath: .spec.pipeline
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}

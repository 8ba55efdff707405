apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buildwatches.kiteline.dev
spec:
  group: kiteline.dev
  names:
    categories:
    - kiteline
    kind: BuildWatch
    plural: buildwatches
    shortNames:
    - bw
    singular: buildwatch
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pipeline
      name: Pipeline
      type: string
    - jsonPath: .spec.branch
      name: Branch
      type: string
    - jsonPath: .status.build.number
      name: Number
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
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
        description: "Follows builds that something else started: gates on them, annotates, mirrors and counts them."
        properties:
          spec:
            description: >-
              Which builds to follow, and what to do with them. A build has to match every
              filter that is set.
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
                description: >-
                  Notes to put on each matching build that ends. The connection must allow
                  Annotate.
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
              artifacts:
                description: "Copies the artifacts of each matching build to one of the connection's stores. Default: no mirror."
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
              branch:
                description: |-
                  The branch, or a glob such as release/*; "*" is every branch. Default: the pipeline's default branch for a gate
                  without commit or number, and otherwise every branch.
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: a branch has no spaces or line breaks in it
                  rule: self.matches('^[^\\s[:cntrl:]]+$')
              commit:
                description: >-
                  The commit's SHA, whole or cut to seven digits or more. A whole one is found
                  however old its build is.
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    give the commit's SHA, with seven hex digits or more. To follow a branch or a
                    tag, use spec.branch
                  rule: self.matches('^[0-9a-fA-F]{7,64}$')
              connectionRef:
                default:
                  kind: ClusterBuildConnection
                  name: default
                description: The account to watch.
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
              metaData:
                additionalProperties:
                  maxLength: 1024
                  minLength: 1
                  type: string
                description: Meta-data that a build must have.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: the prefix kiteline is reserved, in any letter case
                  rule: self.all(key, !key.lowerAscii().startsWith('kiteline'))
              mode:
                default: Gate
                description: "Gate: Ready follows the commit that was pushed last, by its newest build. Observe: Ready means that it is watching."
                enum:
                - Gate
                - Observe
                type: string
              number:
                description: "The number of the one build to follow. Azure DevOps: its id."
                format: uint64
                maximum: 9007199254740991.0
                minimum: 1.0
                nullable: true
                type: integer
              outputs:
                description: >-
                  Values to take from a gate's status.build, or from an observer's
                  status.lastPassed.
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
              pipeline:
                description: |-
                  The pipeline. Buildkite: its slug. Azure DevOps: its id, name or folder/name. GitHub: repository/file. With
                  mode Observe it can be a glob such as *, which sees the pipelines that the connection grants to this namespace; on
                  GitHub, within one repository.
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
              since:
                description: |-
                  How long before this object was created a build may have finished, and still be counted, mirrored and
                  annotated. It is read once, at the start. Default: 0s.
                maxLength: 24
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    write a duration as whole numbers with the units ms, s, m, h or d, such as 90s,
                    1h30m or 7d
                  rule: self.matches('^([0-9]{1,7}(ms|s|m|h)|[0-9]{1,4}d)+$')
              sources:
                description: |-
                  What may have started a build: Push, PullRequest, Schedule, Manual (a person or the API), Trigger, Tag, Fork (a
                  pull request from a fork). Default: all but Tag and Fork for a gate without commit or number, and otherwise all.
                items:
                  description: What started a build.
                  enum:
                  - Push
                  - PullRequest
                  - Schedule
                  - Manual
                  - Trigger
                  - Tag
                  - Fork
                  type: string
                maxItems: 7
                minItems: 1
                nullable: true
                type: array
              stepMetrics:
                default: false
                description: >-
                  Whether to export the duration and the failures of each step. It costs one API
                  request for each build.
                type: boolean
              suspend:
                default: false
                description: >-
                  If true, nothing is followed and a gate is shut. What finishes meanwhile is
                  caught up on afterwards.
                type: boolean
              testReports:
                description: |-
                  Globs of the artifacts that are JUnit XML, such as reports/*.xml. If a gate's build fails, status.failure.tests lists
                  their failed tests. Up to 20 files are read, for one API request each.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
            required:
            - pipeline
            type: object
            x-kubernetes-validations:
            - fieldPath: .pipeline
              message: "a gate follows one pipeline: name it, or set mode: Observe to use a glob"
              rule: self.mode == 'Observe' || !self.pipeline.matches('[*?[{]')
            - fieldPath: .number
              message: "a number belongs to one pipeline: name it in place of the glob"
              rule: "!has(self.number) || !self.pipeline.matches('[*?[{]')"
          status:
            default:
              observedGeneration: -1
            description: What the watch has seen.
            nullable: true
            properties:
              active:
                description: How many matching builds have not ended.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              artifacts:
                description: What was mirrored of a gate's build.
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
              build:
                description: |-
                  For a gate, the build that decides it: the newest of the commit that was pushed last, or a later one that keeps
                  it shut. For an observer, the matching build that was created last.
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
              conditions:
                description: |-
                  Ready, Reconciling and Stalled: for a gate, those of status.build. Mirrored and Annotated: whether every
                  finished build has had that follow-up. Outputs: whether an observer has delivered them.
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
              cursor:
                description: |-
                  Every matching build that finished before this time, by the provider's clock, is dealt with or is in owed.
                  While nothing happens, it is written once an hour.
                nullable: true
                type: string
              failure:
                description: Why a gate's build failed.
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
              lastPassed:
                description: >-
                  The build of the newest commit whose newest ended build passed. An observer
                  goes by a gate's defaults here.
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
              notifications:
                description: >-
                  The operator's record of what receivers have been told of a gate, and are still
                  to be told.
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
              owed:
                description: >-
                  Builds whose mirror or annotation keeps failing, and is tried again; at most
                  20. Further ones hold the cursor.
                items:
                  description: A build whose mirror or annotation keeps failing.
                  properties:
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
                    reason:
                      description: What went wrong, in a word. The Event that came with it says more.
                      type: string
                    since:
                      description: When the build joined this list.
                      type: string
                  required:
                  - id
                  - number
                  - pipeline
                  - reason
                  - since
                  type: object
                type: array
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
              pipelines:
                description: How each pipeline stands, for as many as fit.
                items:
                  description: How one pipeline of a watch stands.
                  properties:
                    createdAt:
                      description: When that build was created.
                      type: string
                    failingSince:
                      description: "Set if that build failed: when the first of this run of failures ended."
                      nullable: true
                      type: string
                    name:
                      description: The pipeline.
                      type: string
                    number:
                      description: The number of its newest matching build that passed or failed.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    passedAt:
                      description: When a build last passed.
                      nullable: true
                      type: string
                    passedNumber:
                      description: The number of the newest build that passed.
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    recoverySeconds:
                      description: How many seconds the last run of failures lasted.
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                  required:
                  - createdAt
                  - name
                  - number
                  type: object
                type: array
              record:
                description: "The operator's record: what else it needs after a restart."
                nullable: true
                properties:
                  accepted:
                    description: Which wait of which blocked build was found to have nothing but approvals left.
                    nullable: true
                    type: string
                  account:
                    description: The account that this status is about.
                    type: string
                  configMap:
                    description: A hash of what was last written to the ConfigMap.
                    nullable: true
                    type: string
                  defaultBranch:
                    description: Its default branch.
                    nullable: true
                    type: string
                  diagnosis:
                    description: Which build status.failure describes.
                    nullable: true
                    type: string
                  filters:
                    description: A hash of the filters that it is about.
                    type: string
                  handled:
                    description: The builds that finished after the cursor and are dealt with, in a compact form.
                    nullable: true
                    type: string
                  mirror:
                    description: Which build status.artifacts describes, and with which settings.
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
                  offer:
                    description: >-
                      lastPassed with its outputs, while a request depends on this watch or takes
                      from it.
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
                    description: The provider's spelling of spec.pipeline.
                    nullable: true
                    type: string
                  pipelineId:
                    description: The provider's id of that pipeline, which a rename does not change.
                    nullable: true
                    type: string
                  repository:
                    description: The repository that it builds.
                    nullable: true
                    type: string
                  tests:
                    description: A hash of the testReports that status.failure.tests was read from.
                    nullable: true
                    type: string
                required:
                - account
                - filters
                type: object
            type: object
        required:
        - spec
        title: BuildWatch
        type: object
    selectableFields:
    - jsonPath: .spec.pipeline
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}

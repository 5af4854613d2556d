groups:
  - name: fieldgate-sources
    rules:
      # A new series counts in full: increase() would miss what came before its first scrape.
      - record: fieldgate:decisions:increase
        labels: { window: 5m }
        expr: |
          sum by (model, source, decision) (
            (fieldgate_decisions_total unless last_over_time(fieldgate_decisions_total[1h] offset 5m))
            or increase(fieldgate_decisions_total[5m])
          )
      - record: fieldgate:decisions:increase
        labels: { window: 1h }
        expr: sum by (model, source, decision) (increase(fieldgate_decisions_total[1h]))
      - record: fieldgate:fields:increase
        expr: sum without (decision) (fieldgate:decisions:increase)

      - record: fieldgate:promised:ratio
        labels: { decision: physics violation }
        expr: max by (model) (fieldgate_calibrated_false_alarm_ratio)
      # A clean field that stage 1 stops may be called unfamiliar, which is model uncertainty too.
      - record: fieldgate:promised:ratio
        labels: { decision: model uncertainty }
        expr: |
          max by (model) (
            fieldgate_calibrated_uncertainty_ratio + fieldgate_calibrated_false_alarm_ratio
          )
      - record: fieldgate:decisions:promised
        expr: |
          (0 * fieldgate:decisions:increase + on (model, decision) group_left fieldgate:promised:ratio)
          * ignoring (decision) group_left fieldgate:fields:increase

      # A stream's rejections come in runs, so a dozen of them weigh as much as one of a lone frame.
      - record: fieldgate:source:streamed
        expr: group by (model, source) (fieldgate_stream_frames_total)
      - record: fieldgate:rejections:run_length
        expr: |
          (0 * fieldgate:decisions:promised + 12 and on (model, source) fieldgate:source:streamed)
          or 0 * fieldgate:decisions:promised + 1

      # The last five minutes' share, where chance cannot explain a count: it is past twice the
      # promise, plus five standard deviations, plus five runs. The hour serves slow sources, and
      # counts only while the last five minutes agree. A named fault has an alert of its own.
      - record: fieldgate:excess:ratio
        expr: |
          sum without (window) (
            (
              fieldgate:decisions:increase{window="5m"}
              > 2 * fieldgate:decisions:promised
            )
            / ignoring (decision) group_left fieldgate:fields:increase
          )
          and ignoring (window) (
            fieldgate:decisions:increase
            > 2 * fieldgate:decisions:promised
            + 5 * sqrt(fieldgate:decisions:promised * fieldgate:rejections:run_length)
            + 5 * fieldgate:rejections:run_length
          )
          unless on (model, source) last_over_time(fieldgate_faulty_sensor[10m])

      - record: fieldgate:median_score:ratio
        expr: |
          histogram_quantile(0.5,
            sum by (model, source, le) (
              rate(fieldgate_physics_score_ratio_bucket[10m])
            )
          ) >= 0

      # How many scores that median is of. In a source's first minute increase() overstates this, as
      # it extrapolates from a few scrapes.
      - record: fieldgate:scores:increase
        expr: |
          sum by (model, source) (increase(fieldgate_physics_score_ratio_count[10m]))
          and on (model, source) fieldgate_physics_score_ratio_count offset 1m

      # About twice the median's sampling error. Frames that follow each other in time have
      # correlated scores, so for a gate that was trained on such frames the margin is doubled.
      - record: fieldgate:median_score:margin
        expr: |
          (2 / sqrt(fieldgate:scores:increase) and on (model) fieldgate_trained_with_time == 1)
          or 1 / sqrt(fieldgate:scores:increase)

      - record: fieldgate:source:active
        expr: sum by (model, source) (fieldgate:fields:increase{window="5m"}) > 0
      - record: fieldgate:source:steady
        expr: |
          fieldgate:source:active{source!~"unnamed|other"}
          and fieldgate:source:active offset 6m
          and fieldgate:source:active offset 12m
          unless fieldgate:source:streamed

      # The server decides that a fault lasts, and keeps that with the stream's state. While no
      # server can say, as in a restart, what was last known stands for ten minutes.
      - alert: SensorFault
        expr: |
          max by (model, source, sensor, fault) (
            fieldgate_faulty_sensor
            or (
              last_over_time(fieldgate_faulty_sensor[10m])
              unless on (job) fieldgate_state_store_up == 1
            )
          )
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ if eq $labels.fault "gain" }}Every sensor{{ else }}{{ $labels.sensor }}{{ end }}
            at {{ $labels.source }}
            {{ if eq $labels.fault "frozen" }}is frozen
            {{- else if eq $labels.fault "silent" }}has stopped reporting
            {{- else if eq $labels.fault "bias" }}is biased
            {{- else if eq $labels.fault "noise" }}is noisy
            {{- else if eq $labels.fault "range" }}reads outside its range
            {{- else if eq $labels.fault "jump" }}keeps jumping
            {{- else if eq $labels.fault "gain" }}has changed by one factor
            {{- else }}has a {{ $labels.fault }} fault{{ end }}
          action: >-
            Open the page, and check the sensor. Accept its readings if they are right, or mute it
            until it is mended.
          page: &source_page >-
            {{ or $externalLabels.fieldgate_url "http://127.0.0.1:8000" -}}
            /#sources?model={{ $labels.model }}&source={{ urlquery $labels.source }}
            {{- if and $labels.sensor (ne $labels.fault "gain") -}}
            &sensor={{ urlquery $labels.sensor }}{{ end }}

      - alert: PhysicsViolationsHigh
        expr: fieldgate:excess:ratio{decision="physics violation"}
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.source }}: {{ $value | humanizePercentage }} of its fields violate the physics
            of {{ $labels.model }}, far more than calibration promised
          action: >-
            Open the page to see this source's rejections, and check the first of their suspects.
          page: &page >-
            {{ or $externalLabels.fieldgate_url "http://127.0.0.1:8000" -}}
            /#rejections?model={{ $labels.model }}&source={{ urlquery $labels.source }}

      - alert: ModelUncertaintyRising
        expr: fieldgate:excess:ratio{decision="model uncertainty"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.source }}: {{ $labels.model }} is unsure of
            {{ $value | humanizePercentage }} of its fields
          action: >-
            Read the detail of a recent verdict. If sensors are missing, restore them. If the fields
            are unfamiliar and the sensors sound, gather and label such fields, and train again.
          page: *page

      # The median, less its margin, has left the histogram's bucket that held it at
      # calibration. Within a bucket, a quantile is only a guess. Streams test for drift themselves.
      - alert: PhysicsScoresDrifting
        expr: |
          (
            fieldgate:median_score:ratio
            > fieldgate:median_score:margin
            + on (model) group_left
            max by (model) (ceil(10 * (fieldgate_calibrated_median_score_ratio + 0.02)) / 10)
          )
          unless on (model, source) (fieldgate:excess:ratio or fieldgate:source:streamed)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.source }}: its median physics score has risen to
            {{ $value | humanizePercentage }} of the threshold of {{ $labels.model }}
          action: >-
            Check this source for noise or drift before rejections begin. If its sensors are sound
            and conditions have changed, run fieldgate calibrate on its recent fields.

      # The server learns each stream's own pace, and keeps that with the stream's state.
      - alert: StreamSilent
        expr: max by (model, source) (fieldgate_silent_source_seconds)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.source }} has sent {{ $labels.model }} nothing for
            {{ $value | humanizeDuration }}
          action: >-
            Check the source's power, network and API key. If it was retired, delete its stream.
          page: *source_page

      # For sources whose frames are judged alone, of which the server keeps nothing.
      - alert: SourceSilent
        expr: |
          last_over_time(fieldgate:source:steady[1d])
          unless last_over_time(fieldgate:source:active[5m])
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has sent {{ $labels.model }} nothing for ten minutes"
          action: >-
            Check the source's power, network and API key. If it was retired, this clears in a day.

  - name: fieldgate-service
    rules:
      - alert: GateDown
        expr: up{job="fieldgate"} == 0 or absent(up{job="fieldgate"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the gate
          action: >-
            Read the gate's log. If it is running, check that the scrape key is one of
            FIELDGATE_API_KEYS.

      - record: fieldgate:errors:ratio
        expr: |
          sum by (status) (rate(fieldgate_http_errors_total[5m])) / on () group_left () (
            sum(rate(fieldgate_http_errors_total[5m]))
            + (sum(rate(fieldgate_request_duration_seconds_count[5m])) or vector(0))
            > 0
          )

      - alert: ServerErrors
        expr: fieldgate:errors:ratio{status=~"5.."} > 0.01
        for: 6m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail with {{ $labels.status }}"
          action: Read the gate's log, which has the cause of each, and roll back a recent change.

      - alert: RequestsRefused
        expr: fieldgate:errors:ratio{status="429"} > 0.01
        for: 6m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused for lack of room"
          action: Add workers or replicas, or have clients send .npy batches, which cost less.

      - alert: BadRequests
        expr: fieldgate:errors:ratio{status=~"4..", status!="429"} > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are answered {{ $labels.status }}"
          action: >-
            A client's fields are going unjudged. The error in its answers names the cause: a key
            (401), a model's name (404) or the body (400, 413).

      - alert: LatencyHigh
        expr: |
          histogram_quantile(0.99,
            sum by (model, le) (rate(fieldgate_request_duration_seconds_bucket[5m]))
          ) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One request in a hundred to {{ $labels.model }} takes over half a second"
          action: >-
            If the queue is long, add workers or replicas. If not, look for very large batches or a
            slow link to a client.

      - alert: StateStoreAway
        expr: fieldgate_state_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use the store of its streams, and answers 503"
          action: Check the state file's disk, or Redis. "state store away" in the log has the cause.

      - alert: StreamsFull
        expr: increase(fieldgate_refusals_total{reason="streams"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses new sources, since its store of streams is full"
          action: >-
            List the streams, and look for a client that invents names. Delete those, or raise
            --max-streams and --state-megabytes.

      - alert: WorkerDied
        expr: increase(fieldgate_worker_deaths_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} had to replace a worker"
          action: Find "worker died" in its log. Status -9 usually means that memory ran out.

      - alert: ReloadFailed
        expr: fieldgate_broken_bundles > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot load a bundle, and keeps what it served before"
          action: >-
            Find "reload failed" in its log, and replace or remove that folder. The gate will not
            start again while it is there.

      - alert: AuditFailing
        expr: increase(fieldgate_audit_failures_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gives verdicts that it cannot record"
          action: Check the space and the permissions of the audit folder.

# promtool test rules deploy/prometheus/alerts.test.yml
# Each check lists every alert that is firing, so it also shows that the others stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: clean traffic stays quiet, from a busy source, a slow one with bad luck and a visitor
    interval: 1m
    input_series:
      - &up { series: 'up{job="fieldgate"}', values: 1x90 }
      - &false_alarm { series: 'fieldgate_calibrated_false_alarm_ratio{model="m"}', values: 0.01x90 }
      - &unsure { series: 'fieldgate_calibrated_uncertainty_ratio{model="m"}', values: 0.02x90 }
      - &median { series: 'fieldgate_calibrated_median_score_ratio{model="m"}', values: 0.4x90 }
      - &accepted { series: 'fieldgate_decisions_total{model="m",source="a",decision="accepted"}', values: 0+5790x90 }
      - &violations { series: 'fieldgate_decisions_total{model="m",source="a",decision="physics violation"}', values: 0+80x90 }
      - { series: 'fieldgate_decisions_total{model="m",source="a",decision="model uncertainty"}', values: 0+130x90 }
      - { series: 'fieldgate_decisions_total{model="m",source="slow",decision="accepted"}', values: 0+1x90 }
      - { series: 'fieldgate_decisions_total{model="m",source="slow",decision="physics violation"}', values: 0x27 1 2x60 }
      - { series: 'fieldgate_decisions_total{model="m",source="visitor",decision="physics violation"}', values: _x5 1x85 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.4"}', values: 0+2800x90 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.5"}', values: 0+4000x90 }
      - &scores { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="+Inf"}', values: 0+6000x90 }
      - &scored { series: 'fieldgate_physics_score_ratio_count{model="m",source="a"}', values: 0+6000x90 }
      - { series: 'fieldgate_request_duration_seconds_bucket{model="m",le="0.01"}', values: 0+5990x90 }
      - &latencies { series: 'fieldgate_request_duration_seconds_bucket{model="m",le="+Inf"}', values: 0+6000x90 }
      - &requests { series: 'fieldgate_request_duration_seconds_count{model="m"}', values: 0+6000x90 }
      - { series: 'fieldgate_http_errors_total{status="400"}', values: 0+5x90 }
      - { series: 'fieldgate_http_errors_total{status="500"}', values: 0x20 1x70 }
      - { series: fieldgate_broken_bundles, values: 0x90 }
      - { series: fieldgate_audit_failures_total, values: 0x90 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS[2h])', eval_time: 90m, exp_samples: [] }

  - name: a sensor fails, and is repaired
    interval: 1m
    input_series:
      - *up
      - *false_alarm
      - *accepted
      - *violations
      - { series: 'fieldgate_decisions_total{model="m",source="b",decision="accepted"}', values: 0+100x10 1000x9 1100+100x30 }
      - { series: 'fieldgate_decisions_total{model="m",source="b",decision="physics violation"}', values: 0x10 100+100x9 1000x30 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname, source) (ALERTS{alertstate="firing"})', eval_time: 10m, exp_samples: [] }
      - { expr: *firing, eval_time: 11m, exp_samples: [{ labels: '{alertname="PhysicsViolationsHigh",source="b"}', value: 1 }] }
      - { expr: *firing, eval_time: 26m, exp_samples: [] }
    alert_rule_test:
      - alertname: PhysicsViolationsHigh
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, source: b, decision: physics violation }
            exp_annotations:
              summary: "b: 100% of its fields violate the physics of m, far more than calibration promised"
              action: Open the page to see this source's rejections, and check the first of their suspects.
              page: "http://127.0.0.1:8000/#rejections?model=m&source=b"

  - name: a stream's lasting fault is one alert, from any number of replicas and through a restart
    interval: 1m
    external_labels: { fieldgate_url: "https://gate.example" }
    input_series:
      - *up
      - *false_alarm
      - { series: fieldgate_state_store_up, values: 1x14 stale 1x45 }
      - &streamed { series: 'fieldgate_stream_frames_total{model="m",source="well 7"}', values: 0+60x60 }
      - &rejected { series: 'fieldgate_decisions_total{model="m",source="well 7",decision="physics violation"}', values: 0x4 60+60x25 1560x30 }
      - { series: 'fieldgate_decisions_total{model="m",source="well 7",decision="accepted"}', values: 0+60x4 240x25 300+60x30 }
      - { series: 'fieldgate_faulty_sensor{instance="1",model="m",source="well 7",sensor="FT-201",fault="frozen"}', values: _x5 1x9 stale 1x14 stale }
      - { series: 'fieldgate_faulty_sensor{instance="2",model="m",source="well 7",sensor="FT-201",fault="frozen"}', values: _x5 1x9 stale 1x14 stale }
    promql_expr_test:
      - { expr: 'count by (alertname) (count_over_time(ALERTS[1h]))', eval_time: 45m, exp_samples: [{ labels: '{alertname="SensorFault"}', value: 1 }] }
      - { expr: 'sum(changes(ALERTS_FOR_STATE[1h]))', eval_time: 45m, exp_samples: [{ value: 0 }] }
      - { expr: *firing, eval_time: 31m, exp_samples: [] }
    alert_rule_test:
      - alertname: SensorFault
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, source: well 7, sensor: FT-201, fault: frozen }
            exp_annotations:
              summary: FT-201 at well 7 is frozen
              action: &check Open the page, and check the sensor. Accept its readings if they are right, or mute it until it is mended.
              page: "https://gate.example/#sources?model=m&source=well+7&sensor=FT-201"

  - name: a fault that changes is told as it is now, and a gain is one of all sensors
    interval: 1m
    input_series:
      - *up
      - { series: fieldgate_state_store_up, values: 1x9 }
      - { series: 'fieldgate_faulty_sensor{model="m",source="a",sensor="q",fault="bias"}', values: 1x4 stale }
      - { series: 'fieldgate_faulty_sensor{model="m",source="a",sensor="q",fault="frozen"}', values: _x5 1x4 }
      - { series: 'fieldgate_faulty_sensor{model="m",source="b",sensor="all",fault="gain"}', values: 1x9 }
    alert_rule_test:
      - alertname: SensorFault
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, source: a, sensor: q, fault: frozen }
            exp_annotations:
              summary: q at a is frozen
              action: *check
              page: "http://127.0.0.1:8000/#sources?model=m&source=a&sensor=q"
          - exp_labels: { severity: critical, model: m, source: b, sensor: all, fault: gain }
            exp_annotations:
              summary: Every sensor at b has changed by one factor
              action: *check
              page: "http://127.0.0.1:8000/#sources?model=m&source=b"

  - name: a stream that keeps being rejected, with no sensor to name
    interval: 1m
    input_series: [*up, *false_alarm, *streamed, *rejected]
    promql_expr_test:
      - { expr: *firing, eval_time: 8m, exp_samples: [{ labels: '{alertname="PhysicsViolationsHigh",source="well 7"}', value: 1 }] }

  - name: the store is away
    interval: 1m
    input_series: [*up, { series: fieldgate_state_store_up, values: 1 0 0 0 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="StateStoreAway"}', value: 1 }] }

  - name: the store is full
    interval: 1m
    input_series: [*up, { series: 'fieldgate_refusals_total{reason="streams"}', values: 0 0 7 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="StreamsFull"}', value: 1 }] }

  - name: a worker dies
    interval: 1m
    input_series: [*up, { series: fieldgate_worker_deaths_total, values: 0 0 1 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="WorkerDied"}', value: 1 }] }

  - name: a source that sends one field a minute fails, and another's only batch is faulty
    interval: 1m
    input_series:
      - *up
      - *false_alarm
      - { series: 'fieldgate_decisions_total{model="m",source="slow",decision="physics violation"}', values: 0+1x30 }
      - { series: 'fieldgate_decisions_total{model="m",source="once",decision="physics violation"}', values: _x2 500x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="PhysicsViolationsHigh",source="once"}', value: 1 }] }
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{alertname="PhysicsViolationsHigh",source="slow"}', value: 1 }] }

  - name: uncertainty rises
    interval: 1m
    input_series:
      - *up
      - *false_alarm
      - *unsure
      - *accepted
      - { series: 'fieldgate_decisions_total{model="m",source="a",decision="model uncertainty"}', values: 0+120x10 2200+1000x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 13m, exp_samples: [] }
      - { expr: *firing, eval_time: 20m, exp_samples: [{ labels: '{alertname="ModelUncertaintyRising",source="a"}', value: 1 }] }

  - name: scores drift before any rejection
    interval: 1m
    input_series:
      - *up
      - *false_alarm
      - *median
      - *accepted
      - *scores
      - *scored
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.5"}', values: 0+4000x10 42400+2400x40 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.6"}', values: 0+5000x10 54000+4000x40 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.8"}', values: 0+6000x50 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [] }
      - { expr: *firing, eval_time: 35m, exp_samples: [{ labels: '{alertname="PhysicsScoresDrifting",source="a"}', value: 1 }] }

  - name: a slow source's median is 0.15 too high, which counts only where frames are independent
    interval: 1m
    input_series:
      - *up
      - *median
      - { series: 'fieldgate_trained_with_time{model="m"}', values: 0x30 1x30 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.6"}', values: 0x60 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="0.7"}', values: 0+10x60 }
      - { series: 'fieldgate_physics_score_ratio_bucket{model="m",source="a",le="+Inf"}', values: 0+10x60 }
      - { series: 'fieldgate_physics_score_ratio_count{model="m",source="a"}', values: 0+10x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25m, exp_samples: [{ labels: '{alertname="PhysicsScoresDrifting",source="a"}', value: 1 }] }
      - { expr: *firing, eval_time: 55m, exp_samples: [] }

  - name: a source goes silent, and stays so through a restart that forgets it
    interval: 1m
    input_series:
      - *up
      - *accepted
      - { series: 'fieldgate_decisions_total{model="m",source="b",decision="accepted"}', values: 0+60x20 1200x15 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 27m, exp_samples: [] }
      - { expr: *firing, eval_time: 31m, exp_samples: &silent [{ labels: '{alertname="SourceSilent",source="b"}', value: 1 }] }
      - { expr: *firing, eval_time: 60m, exp_samples: *silent }

  - name: a stream goes silent, raises one alert, and then sends again
    interval: 1m
    input_series:
      - *up
      - { series: 'fieldgate_decisions_total{model="m",source="b",decision="accepted"}', values: 0+60x20 1200x20 1200+60x20 }
      - { series: 'fieldgate_stream_frames_total{model="m",source="b"}', values: 0+60x20 1200x20 1200+60x20 }
      - { series: 'fieldgate_silent_source_seconds{model="m",source="b"}', values: _x30 600+60x11 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 33m, exp_samples: [] }
      - { expr: *firing, eval_time: 36m, exp_samples: [{ labels: '{alertname="StreamSilent",source="b"}', value: 1 }] }
      - { expr: *firing, eval_time: 44m, exp_samples: [] }

  - name: the gate is down
    interval: 1m
    input_series: [{ series: 'up{job="fieldgate"}', values: 1 1 0x5 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="GateDown"}', value: 1 }] }

  - name: requests fail
    interval: 1m
    input_series: [*up, { series: 'fieldgate_http_errors_total{status="500"}', values: 0+200x20 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="ServerErrors"}', value: 1 }] }

  - name: the queue overflows
    interval: 1m
    input_series: [*up, *requests, { series: 'fieldgate_http_errors_total{status="429"}', values: 0+1000x20 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="RequestsRefused"}', value: 1 }] }

  - name: a client has the wrong key
    interval: 1m
    input_series: [*up, *requests, { series: 'fieldgate_http_errors_total{status="401"}', values: 0+1000x20 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="BadRequests"}', value: 1 }] }

  - name: answers are slow
    interval: 1m
    input_series:
      - *up
      - *latencies
      - { series: 'fieldgate_request_duration_seconds_bucket{model="m",le="0.5"}', values: 0+5000x20 }
      - { series: 'fieldgate_request_duration_seconds_bucket{model="m",le="1.0"}', values: 0+6000x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="LatencyHigh"}', value: 1 }] }

  - name: a reload fails, and is put right
    interval: 1m
    input_series: [*up, { series: fieldgate_broken_bundles, values: 0 1 1 1 0 0 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="ReloadFailed"}', value: 1 }] }
      - { expr: *firing, eval_time: 5m, exp_samples: [] }

  - name: the audit folder is full
    interval: 1m
    input_series: [*up, { series: fieldgate_audit_failures_total, values: 0 0 7 }]
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [{ labels: '{alertname="AuditFailing"}', value: 1 }] }

# Deploy from the folder that holds aavalid.yaml:
#   prefect worker start --pool aavalid --type process
#   prefect --no-prompt deploy --all
name: aavalid

# Left empty, runs start in the folder that this file was deployed from.
pull:

definitions:
  work_pool: &work_pool
    name: aavalid
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: nightly
    description: Checks every metric as of the scheduled date.
    entrypoint: aavalid.flows.nightly.validate_metrics
    parameters:
      catalog: aavalid.yaml
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    concurrency_limit: 1
    work_pool: *work_pool

  - name: on-demand
    description: Checks the metrics that are named in `metrics`.
    entrypoint: aavalid.flows.nightly.validate_metrics
    parameters:
      catalog: aavalid.yaml
    work_pool: *work_pool

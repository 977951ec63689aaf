# The one definition of the deployments. `pulse990 serve` reads it, and so does
#   prefect deploy --all --prefect-file deployments/prefect.yaml
name: pulse990

# The schedule comes from the home's settings.yaml.
build:
  - pulse990.flows.server.deployments.get_schedule_settings:
      id: settings

# Workers have pulse990 installed, so there is no code to fetch.
pull: []

definitions:
  work_pool: &work_pool
    name: pulse990

deployments:
  - name: nightly
    entrypoint: pulse990.flows.forecast.nightly
    work_pool: *work_pool
    schedules:
      - slug: nightly
        cron: "{{ settings.schedule }}"
        timezone: "{{ settings.timezone }}"

  - name: forecast
    entrypoint: pulse990.flows.forecast.forecast
    work_pool: *work_pool

  - name: experiment
    entrypoint: pulse990.flows.forecast.experiment
    work_pool: *work_pool

  - name: ingest
    entrypoint: pulse990.flows.ingest.ingest
    work_pool: *work_pool

  - name: compare
    entrypoint: pulse990.flows.compare.compare
    work_pool: *work_pool

  - name: scenario
    entrypoint: pulse990.flows.scenario.scenario
    work_pool: *work_pool

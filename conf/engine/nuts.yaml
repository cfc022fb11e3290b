name: nuts
schema: harness.fitters.settings:ChainSettings
chains: 2
tune: 400
draws: null         # per chain; null: as many as target_ess needs
target_accept: 0.85
retries: 3          # longer or more careful runs, before a fit is flagged

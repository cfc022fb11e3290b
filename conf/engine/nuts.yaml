name: nuts
schema: harness.fitters.settings:ChainSettings
chains: 2
tune: null          # per chain; null: 400, or fewer once the sampler has settled
draws: null         # per chain; null: as many as target_ess needs
target_accept: 0.85
retries: 3          # longer or more careful runs, before a fit is flagged

description: SBC of the models in user_models.py.
mode: sbc
replicates: 1000
model:
  function: user_models.py:logistic
grid:
  model.function:
    - user_models.py:logistic
    - user_models.py:poisson_centred
    - user_models.py:negative_binomial
    - user_models.py:robust
    - user_models.py:item_response
    - user_models.py:ordinal
    - user_models.py:survival
    - user_models.py:spline
    - user_models.py:gaussian_process
    - user_models.py:volatility
    - user_models.py:correlated_slopes
    - user_models.py:zero_inflated
    - user_models.py:population_trend
    - user_models.py:plant_cover
    - user_models.py:growth_curves
    - user_models.py:discrete_occupancy
    - user_models.py:n_mixture
    - user_models.py:labelled_mixture

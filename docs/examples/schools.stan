data {
  vector[8] y;
  vector[8] errors;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[8] shift;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 5);
  shift ~ std_normal();
  y ~ normal(mu + tau * shift, errors);
}

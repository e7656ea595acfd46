module one-cart

go 1.22

require edge-session.invalid/adapters/go v0.0.0

replace edge-session.invalid/adapters/go => ../../../adapters/go

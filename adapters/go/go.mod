module edge-session.invalid/adapters/go

go 1.22

module github.com/tandem-mq/tandem/examples/postgres

go 1.26.8

require (
	github.com/jackc/pgx/v5 v5.13.0
	github.com/tandem-mq/tandem v0.0.0
)

require (
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.43.0 // indirect
)

replace github.com/tandem-mq/tandem => ../..

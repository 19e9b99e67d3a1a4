package main

import (
	"cmp"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/server"
)

// addListenerFlags adds the flags of the other brokers' protocols.
func addListenerFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.Kafka, "kafka", "",
		"the `address` for Kafka's clients, or off (default: 127.0.0.1:9092, unless --http or --nats is given)")
	flags.StringVar(&config.KafkaAdvertise, "kafka-advertise", "",
		"the `address` at which Kafka's clients reach this server, if not that of --kafka")
	autoCreate := flags.VarPF((*negatedFlag)(&config.KafkaNoAutoCreate), "kafka-auto-create", "",
		"make a topic on its first use, if the client asks for that")
	autoCreate.NoOptDefVal = "true"
}

// applyListenerEnv sets the flags of addListenerFlags, and no others, from the environment.
func applyListenerEnv(flags *pflag.FlagSet) (err error) {
	listeners := pflag.NewFlagSet("", pflag.ContinueOnError)
	addListenerFlags(listeners, &server.Config{})
	listeners.VisitAll(func(flag *pflag.Flag) { err = cmp.Or(err, applyEnv(flags.Lookup(flag.Name))) })
	return err
}

// wantsUsualListeners reports whether the user has left the addresses to the server. Whoever chooses some may be
// running several servers, and gets no port that was not asked for.
func wantsUsualListeners(flags *pflag.FlagSet) bool {
	return !isGiven(flags.Lookup("http")) && !isGiven(flags.Lookup("nats"))
}

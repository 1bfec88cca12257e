// Prints every group's lag with franz-go: group, topic, partition, position, end and lag.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	admin := kadm.NewClient(client)
	groups, err := admin.ListGroups(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lags, err := admin.Lag(context.Background(), groups.Groups()...)
	if err != nil {
		log.Fatal(err)
	}
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	for _, group := range lags.Sorted() {
		for _, p := range group.Lag.Sorted() {
			fmt.Fprintln(out, group.Group, p.Topic, p.Partition, p.Commit.At, p.End.Offset, p.Lag)
		}
	}
}

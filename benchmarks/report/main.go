// Report turns the output of the benchmarks in ../memory into the table and the
// chart of docs/performance.md. It compares the medians of ratelayer's slowest
// algorithm and of the fastest peer.
//
//	go test -run '^$' -bench 'HTTP|Allow' -cpu 1,2 -count 7 ./memory | go run ./report -chart ../docs/speed.svg
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
)

func main() {
	chartPath := flag.String("chart", "", "write a chart of the one-core HTTP results to this `file`")
	flag.Parse()

	output, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	works := parse(string(output))
	if len(works) == 0 {
		log.Fatal("there are no benchmark results on standard input")
	}
	fmt.Print(table(works))
	if *chartPath != "" {
		if err := os.WriteFile(*chartPath, []byte(chart(works)), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

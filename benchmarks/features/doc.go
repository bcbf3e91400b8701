// Package features measures each of ratelayer's features, through each way of
// calling it and on both stores, against its own plainest case.
package features

// Package differential sends the same seeded requests to package slicetest and to
// a real API server, and demands the same answers.
package differential

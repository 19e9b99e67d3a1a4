package web_test

import (
	"testing"

	"github.com/tandem-mq/tandem/web/webtest"
)

func TestMain(m *testing.M) { webtest.Main(m) }

FROM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -ldflags='-s -w' -o /out/tandem ./cmd/tandem \
 && cp "$(go env GOROOT)/lib/time/zoneinfo.zip" /out/ \
 && mkdir -p /out/writable/data /out/writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/zoneinfo.zip /usr/share/
COPY --from=build /out/tandem /usr/local/bin/
# A new volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /out/writable/ /
USER 65532:65532
# These addresses are beyond loopback, so the server starts only with TANDEM_TOKEN or TANDEM_INSECURE.
ENV TANDEM_DATA=/data TANDEM_HTTP=0.0.0.0:4280 TANDEM_NATS=0.0.0.0:4222 TANDEM_KAFKA=0.0.0.0:9092 \
    TANDEM_SERVER=http://127.0.0.1:4280 ZONEINFO=/usr/share/zoneinfo.zip
VOLUME /data
EXPOSE 4280 4222 9092
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["tandem", "health"]
ENTRYPOINT ["tandem"]
CMD ["serve"]

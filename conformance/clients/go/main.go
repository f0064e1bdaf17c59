// Runs S3 commands through the AWS SDK for Go. ../driver.py describes the protocol.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const pageSize = 2

func main() {
	ctx := context.Background()
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		log.Fatal(err)
	}
	client := s3.NewFromConfig(settings)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Split(lines.Text(), "\t")
		fields, err := bucket{client, &words[1]}.run(ctx, words[0], words[2:])
		if err != nil {
			fmt.Println("error\t" + strings.ReplaceAll(err.Error(), "\n", " "))
		} else {
			fmt.Println(strings.Join(append([]string{"ok"}, fields...), "\t"))
		}
	}
}

type bucket struct {
	client *s3.Client
	name   *string
}

func (b bucket) run(ctx context.Context, command string, args []string) ([]string, error) {
	key := &args[0]
	switch command {
	case "put":
		return nil, b.put(ctx, key, args[1])
	case "upload":
		return nil, b.upload(ctx, key, args[1])
	case "get":
		return nil, b.get(ctx, key, args[1], optional(args, 2))
	case "list":
		return b.list(ctx, key, optional(args, 1))
	case "copy":
		source := *b.name + "/" + strings.ReplaceAll(url.QueryEscape(*key), "+", "%20")
		_, err := b.client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: b.name, Key: &args[1], CopySource: &source})
		return nil, err
	case "delete":
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: key})
		return nil, err
	case "delete-many":
		return b.deleteMany(ctx, args)
	case "presign-get":
		request, err := s3.NewPresignClient(b.client).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: key})
		if err != nil {
			return nil, err
		}
		return []string{request.URL}, nil
	case "presign-put":
		request, err := s3.NewPresignClient(b.client).PresignPutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: key})
		if err != nil {
			return nil, err
		}
		return []string{request.URL}, nil
	}
	return nil, fmt.Errorf("unknown command %s", command)
}

func optional(args []string, index int) *string {
	if index < len(args) {
		return &args[index]
	}
	return nil
}

func (b bucket) put(ctx context.Context, key *string, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: key, Body: file})
	return err
}

func (b bucket) upload(ctx context.Context, key *string, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	input := &transfermanager.UploadObjectInput{Bucket: b.name, Key: key, Body: file}
	_, err = transfermanager.New(b.client).UploadObject(ctx, input)
	return err
}

func (b bucket) get(ctx context.Context, key *string, path string, byteRange *string) error {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.name, Key: key, Range: byteRange})
	if err != nil {
		return err
	}
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

func (b bucket) list(ctx context.Context, prefix, delimiter *string) ([]string, error) {
	var names []string
	input := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: prefix, Delimiter: delimiter, MaxKeys: aws.Int32(pageSize)}
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			names = append(names, aws.ToString(object.Key))
		}
		for _, folder := range page.CommonPrefixes {
			names = append(names, aws.ToString(folder.Prefix))
		}
	}
	return names, nil
}

func (b bucket) deleteMany(ctx context.Context, keys []string) ([]string, error) {
	var objects []types.ObjectIdentifier
	for _, key := range keys {
		objects = append(objects, types.ObjectIdentifier{Key: aws.String(key)})
	}
	input := &s3.DeleteObjectsInput{Bucket: b.name, Delete: &types.Delete{Objects: objects}}
	result, err := b.client.DeleteObjects(ctx, input)
	if err != nil {
		return nil, err
	}
	var deleted []string
	for _, object := range result.Deleted {
		deleted = append(deleted, aws.ToString(object.Key))
	}
	return deleted, nil
}

// Reading and saving the images of a project for `mdss overlay`, which calls this through paquo.

import qupath.lib.images.ImageData
import qupath.lib.io.PathIO
import qupath.lib.objects.hierarchy.PathObjectHierarchy

/** Add an image to a project. QuPath draws its thumbnail when the project is next opened. */
def add(project, ImageData imageData, String name) {
    def entry = project.addImage(imageData.server.builder)
    entry.imageName = name
    imageData.server.close()
    return entry
}

/** QuPath answers a data file that it cannot read with an empty image, which must not be saved. */
ImageData read(entry, images) {
    def imageData = images.failOnLoggedError('Reading its data') { entry.readImageData() }
    if (imageData.imageType == ImageData.ImageType.UNSET)
        imageData.imageType = ImageData.ImageType.BRIGHTFIELD_H_E
    return imageData
}

/** Needs no pixels, so no reader for the slide. */
PathObjectHierarchy readObjects(entry, images) {
    return images.failOnLoggedError('Reading its data') { entry.readHierarchy() }
}

void write(ImageData imageData, File file) {
    file.withOutputStream { PathIO.writeImageData(it, imageData) }
    imageData.server.close()
}

return this
